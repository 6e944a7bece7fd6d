#include "runtime/interchange/export/staged_folder.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdio>
#include <system_error>
#include <vector>

#include "core/error.h"
#include "core/io/file.h"
#include "core/io/temporaries.h"

namespace ingot::exporting {
namespace {

namespace fs = std::filesystem;

constexpr unsigned kRenameExchange = 2;  // Linux's RENAME_EXCHANGE, which older C libraries lack.

void check(const std::error_code& error, const fs::path& folder) {
  if (!error) return;
  fail(error == std::errc::no_such_file_or_directory ? ErrorCode::kNotFound : ErrorCode::kIo,
       "cannot write {}: {}", folder.string(), error.message());
}

}  // namespace

StagedFolder::StagedFolder(const fs::path& folder) : name_(folder) {
  require(!folder.empty(), "cannot write '': it names no folder");
  std::error_code error;
  target_ = fs::weakly_canonical(fs::absolute(folder), error);
  check(error, name_);
  if (!target_.has_filename()) target_ = target_.parent_path();
  const fs::file_status existing = fs::status(target_, error);
  if (fs::exists(existing) && !fs::is_directory(existing)) {
    fail(ErrorCode::kIo, "cannot write {}: it is a file, not a folder", name_.string());
  }
  // A shell would be left in the folder that was removed.
  require(!fs::equivalent(target_, ".", error),
          "cannot replace {}, the current folder; name a new one inside it", name_.string());
  remove_temporaries_beside(target_);
  temporary_ = temporary_beside(target_);
}

StagedFolder::~StagedFolder() {
  std::error_code ignored;
  fs::remove_all(temporary_, ignored);
}

AtomicFile& StagedFolder::add(const std::string& name) {
  return files_.try_emplace(name, name_ / name, target_).first->second;
}

void StagedFolder::commit() {
  for (auto& [name, file] : files_) file.sync();
  // Freeing a large file takes a while. Held open, the earlier ones lose their names at once.
  std::error_code error;
  std::vector<Descriptor> earlier;
  for (const fs::directory_entry& entry : fs::directory_iterator(target_, error))
    earlier.emplace_back(open(entry.path().c_str(), O_PATH | O_CLOEXEC));
  const fs::file_status existing = fs::status(target_, error);
  fs::create_directory(temporary_, error);
  check(error, name_);
  const Descriptor held(open(temporary_.c_str(), O_RDONLY | O_CLOEXEC));
  hold_temporary(held);
  for (auto& [name, file] : files_) file.publish_as(temporary_ / name);
  if (fs::exists(existing)) fs::permissions(temporary_, existing.permissions(), error);
  exchange();
  fs::remove_all(temporary_, error);
  fsync(held.get());
}

// Whichever way it goes, what was replaced ends up at the temporary name.
void StagedFolder::exchange() {
  std::error_code error;
  if (!fs::exists(target_, error)) {
    fs::rename(temporary_, target_, error);
    return check(error, name_);
  }
  if (syscall(SYS_renameat2, AT_FDCWD, temporary_.c_str(), AT_FDCWD, target_.c_str(),
              kRenameExchange) == 0) {
    return;
  }
  // Some file systems, such as NFS, cannot exchange.
  const fs::path aside = temporary_beside(target_);
  fs::rename(target_, aside, error);
  check(error, name_);
  fs::rename(temporary_, target_, error);
  std::error_code ignored;
  fs::rename(aside, error ? target_ : temporary_, ignored);
  check(error, name_);
}

}  // namespace ingot::exporting
