#pragma once

// Reading and writing whole files. Every failure is an Error that names the path and the cause.

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "core/io/descriptor.h"

namespace ingot {

// The file's bytes, unchanged. Pipes work too.
std::string read_file(const std::filesystem::path& path);

// A broken link counts, so that reading it reports the fault.
bool is_present(const std::filesystem::path& path);

// Also makes its parents. One that exists already is no failure.
void make_folder(const std::filesystem::path& folder);

// A read-only mapping of a file. It stays valid while any copy of `owner` lives.
struct MappedFile {
  std::shared_ptr<const void> owner;
  std::span<const std::byte> bytes;
};
MappedFile map_file(const std::filesystem::path& path);

// Replaces a file all at once. Until commit(), and after any failure, the earlier file is whole.
//
// Bytes go to a file without a name, so that even a kill leaves nothing behind. Where the file
// system has no such files they go to a hidden one, which the next writer removes after a kill.
class AtomicFile {
 public:
  explicit AtomicFile(const std::filesystem::path& path);
  // For publish_as() alone: its bytes wait in the folder of `beside`, and messages call it `name`.
  AtomicFile(std::filesystem::path name, std::filesystem::path beside);
  ~AtomicFile();
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;

  void write(std::span<const std::byte> bytes);
  void write(std::string_view text) { write(std::as_bytes(std::span(text))); }
  // Syncs the bytes and gives them the name.
  void commit();
  // The two halves of that, for files that are published together. The second may name another path
  // on the same file system.
  void sync();
  void publish_as(const std::filesystem::path& target);

  // Takes this much of the disk now, or fails and says what is free. If the file is to be
  // committed, exactly so many bytes must be written.
  void occupy(int64_t bytes);
  // Fails now if a file of this size could not be written to `path` now. Changes nothing.
  static void check_writable(const std::filesystem::path& path, int64_t bytes);

 private:
  std::filesystem::path name_;       // As the caller spelled it, for messages.
  std::filesystem::path target_;     // With links followed, so that a link stays a link.
  std::filesystem::path temporary_;  // Empty while it has no name.
  Descriptor file_;
};

}  // namespace ingot
