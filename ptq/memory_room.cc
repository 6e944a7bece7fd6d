#include "ptq/memory_room.h"

#include <sys/resource.h>

#include <algorithm>
#include <fstream>
#include <limits>

#include "core/arithmetic.h"
#include "core/error.h"
#include "runtime/cpu/control_groups.h"

namespace ingot::ptq {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kBudget = "the budget is";
constexpr int64_t kKibibyte = 1 << 10;
constexpr int64_t kMebibyte = 1 << 20;

// From a file whose lines are a key and a number. Without a key, the number that starts the file.
std::optional<int64_t> number_in(const fs::path& path, std::string_view key = {}) {
  std::ifstream file(path);
  for (std::string word; !key.empty() && file >> word && word != key;)
    file.ignore(std::numeric_limits<std::streamsize>::max(), '\n');
  int64_t number = 0;
  return file >> number ? std::optional(number) : std::nullopt;
}

// What is left of a control group's limit, of version 2 or 1. Its cached files would make way.
std::optional<int64_t> room_in(const fs::path& group) {
  if (const auto limit = number_in(group / "memory.max"))
    return *limit - number_in(group / "memory.stat", "anon").value_or(0);
  // Version 1 spells "no limit" as a number near the largest.
  if (const auto limit = number_in(group / "memory.limit_in_bytes");
      limit && *limit < INT64_MAX / 2)
    return *limit - number_in(group / "memory.stat", "total_rss").value_or(0);
  return std::nullopt;
}

}  // namespace

MemoryRoom::MemoryRoom(std::optional<int64_t> budget, int sharers, const fs::path& root) {
  const auto status = [&](std::string_view key) {
    return kKibibyte * number_in(root / "proc/self/status", key).value_or(0);
  };
  const int64_t own = status("RssAnon:");
  if (budget) {
    limits_.push_back({kBudget, *budget});
  } else if (const auto available = number_in(root / "proc/meminfo", "MemAvailable:")) {
    limits_.push_back({"the machine can give it", own + kKibibyte * *available / sharers});
  }
  for (const fs::path& group : cpu::control_groups("memory", root)) {
    if (const auto room = room_in(group))
      limits_.push_back({"its control group leaves it", own + *room / sharers});
  }
  const auto add_rlimit = [&](auto resource, const char* name, std::string_view key) {
    if (rlimit limit = {}; getrlimit(resource, &limit) == 0 && limit.rlim_cur < INT64_MAX)
      limits_.push_back({name, static_cast<int64_t>(limit.rlim_cur), status(key) - own});
  };
  add_rlimit(RLIMIT_AS, "ulimit -v allows", "VmSize:");
  add_rlimit(RLIMIT_DATA, "ulimit -d allows", "VmData:");
}

int64_t MemoryRoom::Limit::amount_of(const MemoryNeed& need) const {
  // Some address space is reserved and hardly touched: oneDNN's headroom, and the ends of malloc's
  // arenas.
  constexpr int64_t kMostUntouched = 96 * kMebibyte;
  return taken ? *taken + need.allocated + std::min(need.allocated / 4, kMostUntouched)
               : need.resident;
}

int64_t MemoryRoom::mebibytes_of(const MemoryNeed& need) const {
  const Limit* limit = passed_by(need);
  return ceil_div(limit != nullptr ? limit->amount_of(need) : need.resident, kMebibyte);
}

const MemoryRoom::Limit* MemoryRoom::passed_by(const MemoryNeed& need) const {
  const auto excess = [&](const Limit& limit) { return limit.amount_of(need) - limit.bytes; };
  const auto tightest = std::ranges::max_element(limits_, {}, excess);
  return tightest != limits_.end() && excess(*tightest) > 0 ? &*tightest : nullptr;
}

void MemoryRoom::check(const MemoryNeed& need, const std::string& advice) const {
  if (const Limit* limit = passed_by(need)) {
    fail(limit->name == kBudget ? ErrorCode::kInvalidArgument : ErrorCode::kOutOfMemory,
         "this needs {} MiB of {}, and {} {} MiB; {}", mebibytes_of(need),
         limit->taken ? "virtual memory" : "memory", limit->name, limit->bytes / kMebibyte, advice);
  }
}

int64_t peak_memory_bytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss * 1024;
}

}  // namespace ingot::ptq
