#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string_view>

namespace ingot::hub {

// Owns a file descriptor.
class Descriptor {
 public:
  // Opens the file for writing, and creates it and its folder if need be. The descriptor is never
  // that of a closed standard stream, whose text would land in the file.
  explicit Descriptor(const std::filesystem::path& path);
  ~Descriptor();
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;

  int get() const { return value_; }

 private:
  int value_;
};

// Holds the kind of lock that huggingface_hub takes, so that one process downloads a blob while
// the others wait.
class FileLock {
 public:
  // Calls `waiting` several times a second for as long as another holds the lock.
  FileLock(const std::filesystem::path& path, const std::function<void()>& waiting);

 private:
  Descriptor file_;
};

// A blob on its way into the cache. What was written stays, under a temporary name, for the next
// attempt to continue. Hold the blob's lock while using it.
class PartialBlob {
 public:
  // Fails now if the disk has no room for the rest.
  PartialBlob(const std::filesystem::path& blob, int64_t final_size);

  const std::filesystem::path& path() const { return temporary_; }
  int64_t size() const { return size_; }
  void append(std::string_view bytes);
  void clear();
  // Syncs the bytes and gives them the blob's name.
  void commit();
  // Removes the temporary file.
  void discard();

 private:
  std::filesystem::path blob_;
  std::filesystem::path temporary_;
  Descriptor file_;
  int64_t size_;
};

}  // namespace ingot::hub
