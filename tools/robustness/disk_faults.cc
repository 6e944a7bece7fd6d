#include "tools/robustness/disk_faults.h"

#include <fcntl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <filesystem>
#include <iostream>
#include <string_view>

#include "core/error.h"

namespace ingot::testing {
namespace {

constexpr int kRefusedStatus = 1;  // As the command's.
constexpr int kAtSystemCall = SIGTRAP | 0x80;
constexpr uint64_t kNoCall = UINT64_MAX;

enum class Effect : uint8_t { kNone, kWrites, kNeedsRoom, kFreesRoom };

Effect effect_of(pid_t child, const user_regs_struct& call) {
  switch (call.orig_rax) {
    case SYS_write:
    case SYS_pwrite64: {
      const bool is_file =
          std::filesystem::is_regular_file(format("/proc/{}/fd/{}", child, call.rdi));
      return is_file && call.rdi > STDERR_FILENO ? Effect::kWrites : Effect::kNone;
    }
    case SYS_open:
      return (call.rsi & O_CREAT) != 0 ? Effect::kNeedsRoom : Effect::kNone;
    case SYS_openat:
      return (call.rdx & O_CREAT) != 0 || (call.rdx & O_TMPFILE) == O_TMPFILE ? Effect::kNeedsRoom
                                                                              : Effect::kNone;
    case SYS_fallocate:
    case SYS_fsync:
    case SYS_linkat:
    case SYS_mkdir:
    case SYS_mkdirat:
    case SYS_rename:
    case SYS_renameat:
    case SYS_renameat2:
    case SYS_symlink:
    case SYS_symlinkat:
      return Effect::kNeedsRoom;
    case SYS_ftruncate:
    case SYS_rmdir:
    case SYS_unlink:
    case SYS_unlinkat:
      return Effect::kFreesRoom;
    default:
      return Effect::kNone;
  }
}

[[noreturn]] void run_traced(const std::function<void()>& job) {
  try {
    require(ptrace(PTRACE_TRACEME, 0, nullptr, nullptr) == 0, "this system forbids ptrace");
    raise(SIGSTOP);
    job();
    _exit(0);
  } catch (const std::exception& error) {
    const bool names_cause = std::string_view(error.what()).find("No space") != std::string::npos;
    if (names_cause && dynamic_cast<const Error*>(&error) != nullptr) _exit(kRefusedStatus);
    std::cerr << error.what() << '\n';
    _exit(2);
  }
}

// Lets the child go on until it enters or leaves a system call. False if it ended instead.
bool advance(pid_t child, int& status) {
  for (intptr_t signal = 0; WIFSTOPPED(status);) {
    ptrace(PTRACE_SYSCALL, child, nullptr, signal);
    waitpid(child, &status, 0);
    if (WIFSTOPPED(status) && WSTOPSIG(status) == kAtSystemCall) return true;
    // The job may start a program, which raises SIGTRAP in a traced process.
    signal = WSTOPSIG(status) == SIGSTOP || WSTOPSIG(status) == SIGTRAP ? 0 : WSTOPSIG(status);
  }
  return false;
}

}  // namespace

Ending run_with_fault(const std::function<void()>& job, Fault fault, int point, int write_stride) {
  const pid_t child = fork();
  require(child >= 0, "cannot start a process");
  if (child == 0) run_traced(job);
  int status = 0;
  waitpid(child, &status, 0);
  ptrace(PTRACE_SETOPTIONS, child, nullptr, PTRACE_O_TRACESYSGOOD | PTRACE_O_EXITKILL);

  bool struck = false;
  for (int ahead = point, writes = 0; advance(child, status);) {
    user_regs_struct call{};
    ptrace(PTRACE_GETREGS, child, nullptr, &call);
    const Effect effect = effect_of(child, call);
    const bool is_point =
        effect == Effect::kWrites ? writes++ % write_stride == 0 : effect != Effect::kNone;
    if (is_point && ahead-- <= 0) struck = true;
    if (struck && fault == Fault::kKill) {
      kill(child, SIGKILL);
      waitpid(child, &status, 0);
      return effect == Effect::kWrites ? Ending::kKilledInWrite : Ending::kKilled;
    }
    const bool fails = struck && (effect == Effect::kWrites || effect == Effect::kNeedsRoom);
    if (fails) call.orig_rax = kNoCall;
    // Half is written, and the call that comes for the rest is the next point.
    if (!struck && is_point && effect == Effect::kWrites && call.rdx > 1 && ahead-- == 0)
      call.rdx /= 2;
    ptrace(PTRACE_SETREGS, child, nullptr, &call);
    if (!advance(child, status)) break;
    if (fails) {
      ptrace(PTRACE_GETREGS, child, nullptr, &call);
      call.rax = -ENOSPC;
      ptrace(PTRACE_SETREGS, child, nullptr, &call);
    }
  }
  if (!WIFEXITED(status)) return Ending::kOther;
  if (WEXITSTATUS(status) == 0) return struck ? Ending::kCompleted : Ending::kUntouched;
  return struck && WEXITSTATUS(status) == kRefusedStatus ? Ending::kRefused : Ending::kOther;
}

}  // namespace ingot::testing
