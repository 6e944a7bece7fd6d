// How much memory a job may take, so that one that cannot fit is refused before its work.

#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace ingot::ptq {

// In bytes, at a job's peak.
struct MemoryNeed {
  int64_t resident = 0;  // The whole process, with the pages of mapped files that it has read.
  // What it allocates, touched or not, and without mapped files. Limits on address space count
  // this.
  int64_t allocated = resident;
};

inline std::optional<int64_t> bytes_of_mebibytes(std::optional<int64_t> mebibytes) {
  return mebibytes ? std::optional(*mebibytes << 20) : std::nullopt;
}

// The machine's free memory, the control groups' limits and the rlimits, as they are now.
class MemoryRoom {
 public:
  // A `budget` stands in for the machine's memory; the other limits hold whatever it is. `sharers`
  // processes divide the machine and the groups. /proc and /sys are looked for under `root`.
  explicit MemoryRoom(std::optional<int64_t> budget = std::nullopt, int sharers = 1,
                      const std::filesystem::path& root = "/");

  bool holds(const MemoryNeed& need) const { return passed_by(need) == nullptr; }
  // As the limit that it passes counts it, if there is one.
  int64_t mebibytes_of(const MemoryNeed& need) const;
  // Fails unless it holds, with both amounts and then `advice`: with kInvalidArgument for the
  // budget, and otherwise with kOutOfMemory.
  void check(const MemoryNeed& need, const std::string& advice) const;

 private:
  struct Limit {
    std::string_view name;
    int64_t bytes;
    // For one on address space: what is taken of it beside allocations, such as code and mapped
    // files.
    std::optional<int64_t> taken;

    int64_t amount_of(const MemoryNeed& need) const;
  };

  const Limit* passed_by(const MemoryNeed& need) const;

  std::vector<Limit> limits_;
};

// The most that this process has had resident so far.
int64_t peak_memory_bytes();

}  // namespace ingot::ptq
