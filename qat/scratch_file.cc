#include "qat/scratch_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <string>
#include <system_error>
#include <utility>

#include "core/error.h"

namespace ingot::qat {

ScratchFile::ScratchFile(std::filesystem::path folder)
    : folder_(std::move(folder)), file_(nullptr, std::fclose) {
  std::string name = folder_ / ".ingot-XXXXXX";
  const int descriptor = mkostemp(name.data(), O_CLOEXEC);
  check(descriptor >= 0);
  unlink(name.c_str());
  file_.reset(fdopen(descriptor, "w+b"));
  if (!file_) close(descriptor);
  check(file_ != nullptr);
}

void ScratchFile::append(std::span<const std::byte> bytes) {
  check(bytes.empty() || std::fwrite(bytes.data(), bytes.size(), 1, file_.get()) == 1);
}

void ScratchFile::flush() { check(std::fflush(file_.get()) == 0); }

void ScratchFile::read(int64_t offset, std::span<std::byte> bytes) const {
  check(pread(fileno(file_.get()), bytes.data(), bytes.size(), offset) == std::ssize(bytes));
}

void ScratchFile::check(bool succeeded) const {
  if (succeeded) return;
  const int cause = errno;
  fail(ErrorCode::kIo, "cannot keep a scratch file in {}: {}", folder_.string(),
       std::generic_category().message(cause));
}

}  // namespace ingot::qat
