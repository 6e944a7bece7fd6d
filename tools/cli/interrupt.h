#pragma once

namespace ingot::cli {

// From here on, Ctrl-C, SIGTERM and SIGHUP end the process with a message and status 1. A file-size
// limit or a closed pipe gives a failed write instead of a signal.
void catch_interrupts();

// While one lives, an interrupt only leaves a mark, so that work can stop at a clean point. Hold
// one wherever there is a temporary file to remove or a checkpoint to write.
class DeferInterrupts {
 public:
  DeferInterrupts();
  ~DeferInterrupts();
  DeferInterrupts(const DeferInterrupts&) = delete;
  DeferInterrupts& operator=(const DeferInterrupts&) = delete;
};

// Fails with kCancelled if there is such a mark.
void stop_if_interrupted();

}  // namespace ingot::cli
