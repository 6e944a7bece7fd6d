// A mapped file that another program writes into changes under its reader, and one that is cut
// short gives SIGBUS. The command and the jobs have such files watched. One that is replaced by a
// rename, or deleted, stays as it was for its readers, and does not count as changed.

#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>

namespace ingot {

// While any of these lives, each file that the process maps is watched until it is unmapped, and no
// AtomicFile is committed once one has changed.
class WatchMappedFiles {
 public:
  WatchMappedFiles();
  ~WatchMappedFiles();
  WatchMappedFiles(const WatchMappedFiles&) = delete;
  WatchMappedFiles& operator=(const WatchMappedFiles&) = delete;
};

// Fails, and names the file, if one has changed.
void check_watched_files();

// The same message, for the file that is mapped at `address`; or null. A signal handler may call
// it.
const char* change_of_file_at(const void* address);

// For map_file(). The file is watched until the result is destroyed. Null if none are watched.
std::shared_ptr<void> watch_mapping(const std::filesystem::path& path, int descriptor,
                                    std::span<const std::byte> mapping);

}  // namespace ingot
