#include "runtime/cpu/thread_count.h"

#include <cpuinfo.h>
#include <sched.h>

#include <algorithm>
#include <fstream>
#include <set>
#include <string>

#include "core/error.h"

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
  std::ifstream memberships(root / "proc/self/cgroup");
  // Each line is ID:CONTROLLERS:PATH. Version 2 names no controllers, and version 1 is mounted in a
  // folder of their name.
  for (std::string id, controllers, path; std::getline(memberships, id, ':') &&
                                          std::getline(memberships, controllers, ':') &&
                                          std::getline(memberships, path);) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos)
      continue;
    // Any group above may be tighter. In a container the top one is often its own.
    fs::path group = root / "sys/fs/cgroup" / controllers;
    count = std::min(count, limit_of(group));
    for (const fs::path& part : fs::path(path).relative_path())
      count = std::min(count, limit_of(group /= part));
  }
  return static_cast<int>(count);
}

int default_thread_count() {
  if (!cpuinfo_initialize())
    fail(ErrorCode::kUnsupported, "cannot count the cores; are /proc and /sys mounted?");
  cpu_set_t allowed;
  const bool has_mask = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
  std::set<const cpuinfo_core*> cores;
  for (uint32_t i = 0; i < cpuinfo_get_processors_count(); ++i) {
    const cpuinfo_processor* processor = cpuinfo_get_processor(i);
    if (!has_mask || CPU_ISSET(processor->linux_id, &allowed)) cores.insert(processor->core);
  }
  return within_cpu_limit(std::max(1, static_cast<int>(cores.size())));
}

}  // namespace ingot::cpu
