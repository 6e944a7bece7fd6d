#include "core/io/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <sys/resource.h>
#include <sys/statvfs.h>
#include <array>
#include <cerrno>
#include <cstdio>
#include <system_error>

#include "core/error.h"
#include "core/io/system_error.h"
#include "core/io/temporaries.h"
#include "core/io/watched_files.h"

namespace ingot {
namespace {

namespace fs = std::filesystem;

struct Closer {
  void operator()(std::FILE* file) const { static_cast<void>(std::fclose(file)); }
};
using File = std::unique_ptr<std::FILE, Closer>;

File open_to_read(const fs::path& path) {
  File file(std::fopen(path.c_str(), "rbe"));
  if (!file) fail_system("read", path);
  return file;
}

fs::path replaceable_target_of(const fs::path& path) {
  require(path.has_filename(), "cannot write '{}': it names no file", path.string());
  std::error_code error;
  const fs::file_status existing = fs::status(path, error);
  // A rename would replace a device or a pipe instead of writing to it.
  if (fs::exists(existing) && !fs::is_regular_file(existing)) {
    fail(ErrorCode::kIo, "cannot write {}: it is a {}", path.string(),
         fs::is_directory(existing) ? "directory" : "device or pipe, not a regular file");
  }
  fs::path target = fs::weakly_canonical(fs::absolute(path), error);
  if (error) fail_system("write", path, error.value());
  return target;
}

// The only way to give a name to a file that has none, without privileges.
std::string link_source_of(const Descriptor& file) {
  return format("/proc/self/fd/{}", file.get());
}

}  // namespace

std::string read_file(const fs::path& path) {
  const File file = open_to_read(path);
  std::string bytes;
  std::array<char, 1 << 16> block{};
  while (std::feof(file.get()) == 0) {
    bytes.append(block.data(), std::fread(block.data(), 1, block.size(), file.get()));
    if (std::ferror(file.get()) != 0) fail_system("read", path);
  }
  return bytes;
}

bool is_present(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::exists(std::filesystem::symlink_status(path, ignored));
}

void make_folder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) fail_system("make the folder", folder, error.value());
}

MappedFile map_file(const fs::path& path) {
  const File file = open_to_read(path);
  struct stat status{};
  if (fstat(fileno(file.get()), &status) != 0) fail_system("read", path);
  if (S_ISDIR(status.st_mode)) fail_system("read", path, EISDIR);
  const auto size = static_cast<size_t>(status.st_size);
  if (size == 0) return {};
  void* address = mmap(nullptr, size, PROT_READ, MAP_SHARED, fileno(file.get()), 0);
  if (address == MAP_FAILED) fail_system("map", path);
  const std::span bytes(static_cast<const std::byte*>(address), size);
  const std::shared_ptr<void> pages(address, [size](void* start) { munmap(start, size); });
  // The second of a pair is destroyed first, so the watch ends before the mapping does.
  using Owner = std::pair<std::shared_ptr<void>, std::shared_ptr<void>>;
  return {std::make_shared<Owner>(pages, watch_mapping(path, fileno(file.get()), bytes)), bytes};
}

AtomicFile::AtomicFile(const fs::path& path) : AtomicFile(path, replaceable_target_of(path)) {
  std::error_code absent;
  if (const fs::file_status existing = fs::status(target_, absent); fs::exists(existing))
    fchmod(file_.get(), static_cast<mode_t>(existing.permissions()));
}

AtomicFile::AtomicFile(fs::path name, fs::path beside)
    : name_(std::move(name)), target_(std::move(beside)) {
  remove_temporaries_beside(target_);
  file_ = Descriptor(open(target_.parent_path().c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666));
  if (!file_ || access(link_source_of(file_).c_str(), F_OK) != 0) {
    temporary_ = temporary_beside(target_);
    Descriptor named(open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
    if (!named) fail_system("write", name_);
    file_ = std::move(named);
  }
  hold_temporary(file_);
}

AtomicFile::~AtomicFile() {
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void AtomicFile::write(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(file_.get(), bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) fail_system("write", name_);
    if (written > 0) bytes = bytes.subspan(written);
  }
}

void AtomicFile::sync() {
  if (fsync(file_.get()) != 0) fail_system("write", name_);
  check_watched_files();
}

void AtomicFile::publish_as(const fs::path& target) {
  const auto link_as = [&](const fs::path& name) {
    return linkat(AT_FDCWD, link_source_of(file_).c_str(), AT_FDCWD, name.c_str(),
                  AT_SYMLINK_FOLLOW) == 0;
  };
  if (temporary_.empty()) {
    if (link_as(target)) return;
    // A link cannot replace a file, so it takes a rename too.
    if (errno != EEXIST || !link_as(temporary_ = temporary_beside(target)))
      fail_system("write", name_);
  }
  if (std::rename(temporary_.c_str(), target.c_str()) != 0) fail_system("write", name_);
  temporary_.clear();
}

void AtomicFile::commit() {
  sync();
  publish_as(target_);
  // The new name is durable once its folder is synced. The file is whole either way.
  const File folder(std::fopen(target_.parent_path().c_str(), "re"));
  if (folder) fsync(fileno(folder.get()));
}

void AtomicFile::occupy(int64_t bytes) {
  if (bytes == 0) return;
  // Passing this limit would raise SIGXFSZ.
  if (rlimit limit = {};
      getrlimit(RLIMIT_FSIZE, &limit) == 0 && static_cast<rlim_t>(bytes) > limit.rlim_cur) {
    fail_system(format("write {} bytes, with a limit of {} (ulimit -f), to", bytes, limit.rlim_cur),
                name_, EFBIG);
  }
  struct statvfs disk = {};
  fstatvfs(file_.get(), &disk);
  // A file system that cannot reserve room must at least report enough, if it reports any size.
  int cause = fallocate(file_.get(), 0, 0, bytes) == 0 ? 0 : errno;
  const uint64_t room = disk.f_bavail * disk.f_frsize;
  if (cause == EOPNOTSUPP) cause = disk.f_blocks > 0 && std::cmp_less(room, bytes) ? ENOSPC : 0;
  if (cause != 0)
    fail_system(format("write {} bytes, with {} free, to", bytes, room), name_, cause);
}

void AtomicFile::check_writable(const fs::path& path, int64_t bytes) {
  AtomicFile(path).occupy(bytes);
}

}  // namespace ingot
