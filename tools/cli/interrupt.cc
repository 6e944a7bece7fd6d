#include "tools/cli/interrupt.h"

#include <unistd.h>

#include <atomic>
#include <csignal>

#include "core/error.h"

namespace ingot::cli {
namespace {

std::atomic<bool> interrupted = false;
std::atomic<int> deferrals = 0;

void handle(int /*signal*/) {
  interrupted = true;
  if (deferrals > 0) return;
  constexpr std::string_view kMessage = "\ningot: interrupted\n";
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, kMessage.data(), kMessage.size());
  _exit(1);
}

}  // namespace

void catch_interrupts() {
  struct sigaction action = {};
  action.sa_handler = handle;
  action.sa_flags = SA_RESTART;
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction earlier = {};
    sigaction(signal, nullptr, &earlier);
    if (signal != SIGHUP || earlier.sa_handler != SIG_IGN) {  // Under nohup, a hang-up is ignored.
      sigaction(signal, &action, nullptr);
    }
  }
  for (const int signal : {SIGXFSZ, SIGPIPE}) static_cast<void>(std::signal(signal, SIG_IGN));
}

DeferInterrupts::DeferInterrupts() { ++deferrals; }

DeferInterrupts::~DeferInterrupts() { --deferrals; }

void stop_if_interrupted() {
  if (interrupted) fail(ErrorCode::kCancelled, "interrupted");
}

}  // namespace ingot::cli
