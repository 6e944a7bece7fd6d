#pragma once

#include <memory>
#include <optional>

#include "core/backend.h"
#include "runtime/cpu/isa.h"

namespace ingot::cpu {

struct Options {
  int threads = 0;         // 0 takes default_thread_count().
  std::optional<Isa> isa;  // None takes the fastest. One that the machine lacks is an error.
  ThreadPool::Executor executor;

  Isa resolved_isa() const;
};

// A back end with a thread pool of its own. Share one among the models and sessions of a process.
std::shared_ptr<Backend> make_backend(const Options& options = {});

// oneDNN picks its own instructions, once for the whole process, whatever Options::isa says. This
// holds it to `isa` too. It is for a program's owner to call, before anything has used oneDNN.
void limit_process_to(Isa isa);

}  // namespace ingot::cpu
