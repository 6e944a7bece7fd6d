#include "tools/cli/interrupt.h"

#include <unistd.h>

#include <fcntl.h>
#include <atomic>
#include <chrono>
#include <csignal>
#include <string_view>

#include "core/io/watched_files.h"

namespace ingot::cli {
namespace {

std::atomic<bool> interrupted = false;
std::atomic<int> deferrals = 0;
std::atomic<bool> is_quiet = false;

// One Ctrl-C can arrive twice within this time: from the terminal, and from a program that forwards
// it.
constexpr std::chrono::milliseconds kEchoTime(20);

using Clock = std::chrono::steady_clock;
std::atomic<Clock::time_point> first_ctrl_c;  // Of the present mark, if it has one.
std::atomic<bool> must_end = false;           // The mark is from another signal.

void say(std::string_view text) {
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, text.data(), text.size());
}

void handle(int signal) {
  const Clock::time_point first = first_ctrl_c;
  const bool has_first = first != Clock::time_point();
  if (signal != SIGINT) must_end = true;
  if (signal == SIGINT && !has_first) first_ctrl_c = Clock::now();
  interrupted = true;
  const bool insists = signal == SIGINT && has_first && Clock::now() - first > kEchoTime;
  if (deferrals > 0 && !insists) return;
  if (!is_quiet) say("\ningot: interrupted\n");
  _exit(1);
}

void handle_bus_error(int signal, siginfo_t* fault, void* /*context*/) {
  const char* change = change_of_file_at(fault->si_addr);
  if (change == nullptr) {
    static_cast<void>(std::signal(signal, SIG_DFL));
    static_cast<void>(std::raise(signal));
    return;
  }
  // Several threads may fault at once, and one speaks for them.
  static std::atomic_flag has_spoken;
  while (has_spoken.test_and_set()) pause();
  for (const char* part : {"\ningot: ", change, "\n"}) say(part);
  _exit(1);
}

void install_handler(int flags) {
  struct sigaction action = {};
  action.sa_handler = handle;
  action.sa_flags = flags;
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction earlier = {};
    sigaction(signal, nullptr, &earlier);
    if (signal != SIGHUP || earlier.sa_handler != SIG_IGN) {  // Under nohup, a hang-up is ignored.
      sigaction(signal, &action, nullptr);
    }
  }
}

}  // namespace

void catch_interrupts() {
  install_handler(SA_RESTART);
  for (const int signal : {SIGXFSZ, SIGPIPE}) static_cast<void>(std::signal(signal, SIG_IGN));
  // After MPI has started, since that installs a handler of its own.
  struct sigaction action = {};
  action.sa_sigaction = handle_bus_error;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGBUS, &action, nullptr);
}

void guard_files() {
  // Each open takes the lowest number that is free.
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDWR);
  }
  static const WatchMappedFiles until_exit;
}

const std::atomic<bool>& interrupt_mark() { return interrupted; }

bool dismiss_ctrl_c() {
  if (!interrupted || must_end) return false;
  first_ctrl_c = Clock::time_point();
  interrupted = false;
  return true;
}

InterruptReads::InterruptReads() { install_handler(0); }

InterruptReads::~InterruptReads() { install_handler(SA_RESTART); }

void keep_interrupts_quiet() { is_quiet = true; }

DeferInterrupts::DeferInterrupts() { ++deferrals; }

DeferInterrupts::~DeferInterrupts() { --deferrals; }

}  // namespace ingot::cli
