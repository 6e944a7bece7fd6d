#include "tools/cli/launch.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <climits>
#include <thread>
#include <utility>

#include "core/cluster/exchange.h"
#include "core/cluster/mpi_job.h"
#include "ptq/memory_room.h"
#include "runtime/cpu/thread_count.h"
#include "tools/cli/interrupt.h"
#include "tools/cli/report_text.h"

namespace ingot::cli {
namespace {

// Most failures strike every rank at once. The others give rank 0 this long to speak for them.
constexpr std::chrono::seconds kTimeForFirstRank(3);

// Takes anything, so that a stream that writes to it does not fail.
class Nowhere final : public std::streambuf {
  int_type overflow(int_type letter) override { return traits_type::not_eof(letter); }
};

// Launchers forward only whole lines, and PMIx 5.0 may put an unfinished one into the other stream.
class WholeLines final : public std::streambuf {
 public:
  explicit WholeLines(std::streambuf* target) : target_(target) {}

 private:
  int_type overflow(int_type letter) override {
    line_ += traits_type::to_char_type(letter);
    if (letter != '\n') return letter;
    const std::string line = std::exchange(line_, {});
    const bool written = target_->sputn(line.data(), std::ssize(line)) == std::ssize(line);
    return written && target_->pubsync() == 0 ? letter : traits_type::eof();
  }

  std::streambuf* target_;
  std::string line_;
};

std::string host_name() {
  std::array<char, HOST_NAME_MAX + 1> name = {};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

cpu_set_t processors_of(pid_t process) {
  cpu_set_t allowed = {};
  sched_getaffinity(process, sizeof allowed, &allowed);
  return allowed;
}

}  // namespace

void Launch::join_if_launched() {
  if (!mpi::is_launched()) return;
  mpi::Groups groups = mpi::start();
  if (groups.all->size() == 1) return mpi::finish();
  all_ = std::move(groups.all);
  host_ = std::move(groups.host);
  // The streams outlive every other object, so these are never freed.
  static auto* const kNowhere = new Nowhere;
  static auto* const kOutput = new WholeLines(std::cout.rdbuf());
  static auto* const kErrors = new WholeLines(errors_);
  std::cout.rdbuf(is_first() ? static_cast<std::streambuf*>(kOutput) : kNowhere);
  std::cerr.rdbuf(is_first() ? static_cast<std::streambuf*>(kErrors) : kNowhere);
  if (!is_first()) keep_interrupts_quiet();
}

void Launch::share_cores(ptq::Machine& machine) {
  const cpu_set_t own = processors_of(0);
  cpu_set_t used = {};
  int sharers = 0;
  for (const std::vector<cpu_set_t>& other : gather_values<cpu_set_t>(*host_, {&own, 1})) {
    cpu_set_t both;
    CPU_AND(&both, &own, other.data());
    CPU_OR(&used, &used, other.data());
    sharers += CPU_COUNT(&both) > 0 ? 1 : 0;
  }
  if (machine.cpu.threads != 0) return;
  machine.cpu.threads = std::max(1, std::min(cpu::default_thread_count() / std::max(sharers, 1),
                                             cpu::within_cpu_limit(INT_MAX) / host_->size()));
  const cpu_set_t of_launcher = processors_of(getppid());
  if (!machine.on_gpu && CPU_COUNT(&used) < CPU_COUNT(&of_launcher)) {
    std::cerr << format(
        "The launcher has bound this host's ranks to {} of its {} processors. To use them all, "
        "give mpirun --bind-to none.\n",
        CPU_COUNT(&used), CPU_COUNT(&of_launcher));
  }
}

ptq::Job& Launch::begin_job(const CommonFlags& common, bool in_all_ranks) {
  ptq::Machine machine = {.cpu = common.cpu,
                          .on_gpu = common.on_gpu(),
                          .pipeline_parallel = common.pipeline_parallel,
                          .tensor_parallel = common.tensor_parallel};
  if (in_all_ranks && is_launched()) {
    machine.ranks = all_;
    machine.host = host_;
    share_cores(machine);
  }
  return job_.emplace(machine, observer_ != nullptr ? observer_ : &terminal_);
}

void Launch::report_memory(Report& report, bool as_json) {
  if (!is_launched()) return;
  Json own = {{"rank", all_->rank()},
              {"host", host_name()},
              {"peak_memory_bytes", ptq::peak_memory_bytes()}};
  Backend* backend = job_ ? job_->backend() : nullptr;
  if (backend != nullptr) own["threads"] = backend->threads().size();
  if (backend != nullptr && backend->device() != nullptr)
    own["peak_gpu_memory_bytes"] = backend->device()->peak_bytes();
  for (const std::string& text : gather_bytes(*all_, own.dump())) {
    const Json rank = parse_json_object(text);
    report.json["ranks"].push_back(rank);
    if (as_json) continue;
    std::cerr << format("Rank {} on {} peaked at {}{}.\n", rank["rank"].dump(),
                        rank["host"].get<std::string>(), size_text(rank["peak_memory_bytes"]),
                        rank.contains("peak_gpu_memory_bytes")
                            ? ", and " + size_text(rank["peak_gpu_memory_bytes"]) + " on its GPU"
                            : "");
  }
}

int Launch::finish(int status) {
  if (!is_launched()) return status;
  job_.reset();
  mpi::finish();
  return status;
}

int Launch::fail(const std::string& message) {
  if (!is_first()) std::this_thread::sleep_for(kTimeForFirstRank);
  std::cerr.rdbuf(errors_);
  // In one piece, so that the launcher does not mix it with another's.
  std::cerr << format("ingot: {}{}\n",
                      is_first() ? "" : format("rank {} on {}: ", all_->rank(), host_name()),
                      printable(message));
  if (is_launched()) mpi::abort(kExitFailure);
  return kExitFailure;
}

}  // namespace ingot::cli
