#include "runtime/hub/partial_blob.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cstdio>
#include <system_error>
#include <thread>
#include <utility>

#include "core/error.h"

namespace ingot::hub {
namespace {

namespace fs = std::filesystem;

// huggingface_hub's ETAG.incomplete may have holes, so its length does not say what has arrived.
// This name keeps the ending, by which that library's cache tools know a partial file.
constexpr const char* kPartialSuffix = ".ingot.incomplete";

[[noreturn]] void fail_system(std::string_view action, const fs::path& path, int cause = errno) {
  fail(ErrorCode::kIo, "cannot {} {}: {} (HF_HUB_CACHE chooses the folder for downloads)", action,
       path.string(), std::generic_category().message(cause));
}

int open_to_write(const fs::path& path) {
  std::error_code error;
  fs::create_directories(path.parent_path(), error);
  if (error) fail_system("create", path.parent_path(), error.value());
  const int descriptor = open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
  if (descriptor < 0) fail_system("write", path);
  if (descriptor > STDERR_FILENO) return descriptor;
  const int moved = fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  const int cause = errno;
  close(descriptor);
  if (moved < 0) fail_system("write", path, cause);
  return moved;
}

}  // namespace

Descriptor::Descriptor(const fs::path& path) : value_(open_to_write(path)) {}

Descriptor::~Descriptor() { close(value_); }

FileLock::FileLock(const fs::path& path, const std::function<void()>& waiting) : file_(path) {
  fchmod(file_.get(), 0664);  // As huggingface_hub leaves it, for a cache that a group shares.
  while (flock(file_.get(), LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK) fail_system("lock", path);
    waiting();
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
}

PartialBlob::PartialBlob(const fs::path& blob, int64_t final_size)
    : blob_(blob),
      temporary_(blob.string() + kPartialSuffix),
      file_(temporary_),
      size_(lseek(file_.get(), 0, SEEK_END)) {
  if (size_ < 0 || size_ > final_size) clear();
  std::error_code unknown;
  const fs::space_info space = fs::space(temporary_, unknown);
  // Some network file systems report no size at all.
  if (!unknown && space.capacity > 0 && std::cmp_less(space.available, final_size - size_)) {
    fail_system(format("write {} more bytes to", final_size - size_), temporary_, ENOSPC);
  }
}

void PartialBlob::append(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = pwrite(file_.get(), bytes.data(), bytes.size(), size_);
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) fail_system("write", temporary_);
    size_ += written;
    bytes.remove_prefix(written);
  }
}

void PartialBlob::clear() {
  if (ftruncate(file_.get(), 0) != 0) fail_system("write", temporary_);
  size_ = 0;
}

void PartialBlob::commit() {
  if (fsync(file_.get()) != 0 || std::rename(temporary_.c_str(), blob_.c_str()) != 0) {
    fail_system("write", blob_);
  }
}

void PartialBlob::discard() {
  if (unlink(temporary_.c_str()) != 0) fail_system("remove", temporary_);
}

}  // namespace ingot::hub
