#pragma once

#include <atomic>

namespace ingot::cli {

// From here on, Ctrl-C, SIGTERM and SIGHUP end the process with a message and status 1. A file-size
// limit or a closed pipe gives a failed write instead of a signal, and a mapped file that is cut
// short gives a message.
void catch_interrupts();
// Keeps the process's files right whatever it was started with, and whatever happens to its inputs:
// closed standard streams lead nowhere, and a mapped file that changes is an error.
void guard_files();
// For ranks other than the one that speaks.
void keep_interrupts_quiet();

// While one lives, an interrupt only leaves a mark, so that work can stop at a clean point. Hold
// one wherever there is a temporary file to remove or a checkpoint to write. A second Ctrl-C ends
// the process all the same.
class DeferInterrupts {
 public:
  DeferInterrupts();
  ~DeferInterrupts();
  DeferInterrupts(const DeferInterrupts&) = delete;
  DeferInterrupts& operator=(const DeferInterrupts&) = delete;
};

// The mark itself, for SessionOptions::cancelled.
const std::atomic<bool>& interrupt_mark();
// Clears the mark if Ctrl-C alone has made it, and says whether it did.
bool dismiss_ctrl_c();

// While one lives, an interrupt also ends a blocked read, with EINTR.
class InterruptReads {
 public:
  InterruptReads();
  ~InterruptReads();
  InterruptReads(const InterruptReads&) = delete;
  InterruptReads& operator=(const InterruptReads&) = delete;
};

}  // namespace ingot::cli
