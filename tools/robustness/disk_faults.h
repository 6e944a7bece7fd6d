#pragma once

// Makes a job fail at a chosen point, by tracing its system calls. Linux on x86-64 only.

#include <cstdint>
#include <functional>

namespace ingot::testing {

enum class Fault : uint8_t {
  kKill,      // SIGKILL.
  kFullDisk,  // From then on, each call that may need room fails with ENOSPC.
};

enum class Ending : uint8_t {
  kUntouched,  // The job was done before it came to that point.
  kKilledInWrite,
  kKilled,     // At any other point.
  kRefused,    // It threw an Error that names the lack of space, or its program gave status 1.
  kCompleted,  // In spite of the fault.
  kOther,
};

// Runs `job` in a process of its own. The points, from 0, are the start of each system call that
// changes a file or a folder, and the middle of each write. Only the first thread is watched. With
// a `write_stride`, only one in so many writes has points.
Ending run_with_fault(const std::function<void()>& job, Fault fault, int point,
                      int write_stride = 1);

}  // namespace ingot::testing
