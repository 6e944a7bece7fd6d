#include "tools/cli/interrupt.h"

#include <atomic>
#include <csignal>

#include "core/error.h"

namespace ingot::cli {
namespace {

std::atomic<bool> interrupted = false;

}  // namespace

void catch_interrupts() {
  struct sigaction action = {};  // Without SA_RESTART, so that a read from a pipe ends too.
  action.sa_handler = [](int /*signal*/) { interrupted = true; };
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction earlier = {};
    sigaction(signal, nullptr, &earlier);
    if (signal != SIGHUP || earlier.sa_handler != SIG_IGN) {  // Under nohup, a hang-up is ignored.
      sigaction(signal, &action, nullptr);
    }
  }
  static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));
}

bool take_interrupt() { return interrupted.exchange(false); }

void stop_if_interrupted() {
  if (take_interrupt()) fail(ErrorCode::kCancelled, "interrupted");
}

}  // namespace ingot::cli
