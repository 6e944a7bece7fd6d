#include "runtime/cpu/thread_count.h"

#include <sched.h>

#include <algorithm>
#include <fstream>
#include <set>
#include <string>

#include "core/error.h"
#include "runtime/cpu/control_groups.h"

namespace ingot::cpu {
namespace {

namespace fs = std::filesystem;

// A missing file, "max" and -1 all mean no limit.
int64_t limit_of(const fs::path& group) {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? std::max<int64_t>(quota / period, 1) : INT64_MAX;
}

}  // namespace

int within_cpu_limit(int cores, const fs::path& root) {
  int64_t count = cores;
  for (const fs::path& group : control_groups("cpu", root))
    count = std::min(count, limit_of(group));
  return static_cast<int>(count);
}

int default_thread_count() {
  cpu_set_t allowed;
  // This fails on a machine with more processors than the set holds.
  const bool has_mask = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
  std::set<int> cores;  // Each by the first of its processors.
  for (int processor = 0; processor < CPU_SETSIZE; ++processor) {
    if (has_mask && !CPU_ISSET(processor, &allowed)) continue;
    std::ifstream siblings(
        format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", processor));
    int first = 0;
    cores.insert(siblings >> first ? first : processor);
  }
  return within_cpu_limit(std::max(1, static_cast<int>(cores.size())));
}

}  // namespace ingot::cpu
