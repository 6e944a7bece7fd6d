#include "core/io/temporaries.h"

#include <sys/file.h>

#include <chrono>
#include <random>
#include <string>

#include "core/error.h"

namespace ingot {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPrefix = ".ingot-";
// Locks do not reach other hosts on every file system, so age must also show that one is abandoned.
constexpr std::chrono::hours kAbandonedAfter(24);

// A hash, since the output's own name may already be as long as names can be.
std::string prefix_for(const fs::path& path) {
  return format("{}{:016x}-", kPrefix, std::hash<std::string>()(path.filename()));
}

}  // namespace

fs::path temporary_beside(const fs::path& path) {
  return path.parent_path() / format("{}{:08x}.partial", prefix_for(path), std::random_device()());
}

void hold_temporary(const Descriptor& temporary) { flock(temporary.get(), LOCK_EX | LOCK_NB); }

void remove_temporaries_beside(const fs::path& path) {
  const std::string own_prefix = prefix_for(path);
  std::error_code ignored;  // They cost only room.
  for (fs::directory_iterator entry(path.parent_path(), ignored); entry != end(entry);
       entry.increment(ignored)) {
    const std::string name = entry->path().filename();
    if (!name.starts_with(kPrefix) || !name.ends_with(".partial")) continue;
    const bool is_old =
        entry->last_write_time(ignored) < fs::file_time_type::clock::now() - kAbandonedAfter;
    const Descriptor found(
        open(entry->path().c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
    if (found && (is_old || name.starts_with(own_prefix)) &&
        flock(found.get(), LOCK_SH | LOCK_NB) == 0)
      fs::remove_all(entry->path(), ignored);
  }
}

}  // namespace ingot
