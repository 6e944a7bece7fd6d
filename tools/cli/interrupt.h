#pragma once

namespace ingot::cli {

// From here on, Ctrl-C, SIGTERM and SIGHUP only leave a mark, so that work can stop at a clean
// point. A file-size limit gives a failed write instead of a signal.
void catch_interrupts();

// Whether one has arrived since the last call.
bool take_interrupt();

// Fails with kCancelled if take_interrupt().
void stop_if_interrupted();

}  // namespace ingot::cli
