#include "core/io/watched_files.h"

#include <sys/stat.h>

#include <atomic>
#include <mutex>
#include <string>

#include "core/io/descriptor.h"
#include "core/io/system_error.h"

namespace ingot {
namespace {

// They are never freed, so that a signal handler can walk their list without a lock.
struct Watched {
  std::string complaint;
  std::span<const std::byte> mapping;
  Descriptor file;
  timespec modified = {};
  std::atomic<bool> is_watched = true;
  Watched* next = nullptr;

  void end() {
    is_watched = false;
    file = Descriptor();
  }
};

std::atomic<int> watchers = 0;
std::atomic<Watched*> newest = nullptr;
std::mutex list_mutex;  // Held to add one, and to use or close a descriptor.

}  // namespace

WatchMappedFiles::WatchMappedFiles() {
  const std::lock_guard lock(list_mutex);
  ++watchers;
}

WatchMappedFiles::~WatchMappedFiles() {
  const std::lock_guard lock(list_mutex);
  if (--watchers > 0) return;
  for (Watched* watched = newest; watched != nullptr; watched = watched->next) watched->end();
}

void check_watched_files() {
  if (watchers == 0) return;
  const std::lock_guard lock(list_mutex);
  for (const Watched* watched = newest; watched != nullptr; watched = watched->next) {
    struct stat now = {};
    if (!watched->is_watched || fstat(watched->file.get(), &now) != 0) continue;
    if (now.st_size != std::ssize(watched->mapping) ||
        now.st_mtim.tv_sec != watched->modified.tv_sec ||
        now.st_mtim.tv_nsec != watched->modified.tv_nsec)
      throw Error(ErrorCode::kIo, watched->complaint);
  }
}

const char* change_of_file_at(const void* address) {
  for (const Watched* watched = newest; watched != nullptr; watched = watched->next) {
    const std::span<const std::byte> bytes = watched->mapping;
    if (watched->is_watched && address >= bytes.data() && address < bytes.data() + bytes.size())
      return watched->complaint.c_str();
  }
  return nullptr;
}

std::shared_ptr<void> watch_mapping(const std::filesystem::path& path, int descriptor,
                                    std::span<const std::byte> mapping) {
  if (watchers == 0) return nullptr;
  std::string complaint =
      format("{} changed while it was being read, so nothing more is written", path.string());
  Descriptor file(fcntl(descriptor, F_DUPFD_CLOEXEC, 0));
  struct stat status = {};
  if (!file || fstat(file.get(), &status) != 0) fail_system("read", path);
  auto* watched = new Watched{std::move(complaint), mapping, std::move(file), status.st_mtim};
  {
    const std::lock_guard lock(list_mutex);
    watched->next = newest;
    newest = watched;
  }
  return std::shared_ptr<Watched>(watched, [](Watched* ended) {
    const std::lock_guard lock(list_mutex);
    ended->end();
  });
}

}  // namespace ingot
