#include "core/io/scratch_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <string>
#include <system_error>
#include <utility>

#include "core/arithmetic.h"
#include "core/error.h"
#include "core/io/descriptor.h"

namespace ingot {

ScratchFile::ScratchFile(std::filesystem::path folder)
    : folder_(std::move(folder)), file_(nullptr, std::fclose) {
  Descriptor opened(open(folder_.c_str(), O_RDWR | O_TMPFILE | O_CLOEXEC, 0600));
  if (!opened) {  // Some file systems, such as NFS, have no files without a name.
    std::string name = folder_ / ".ingot-XXXXXX";
    opened = Descriptor(mkostemp(name.data(), O_CLOEXEC));
    check(static_cast<bool>(opened));
    unlink(name.c_str());
  }
  file_.reset(fdopen(opened.get(), "w+b"));
  check(file_ != nullptr);
  opened.release();
}

void ScratchFile::append(std::span<const std::byte> bytes) {
  check(bytes.empty() || std::fwrite(bytes.data(), bytes.size(), 1, file_.get()) == 1);
}

void ScratchFile::flush() { check(std::fflush(file_.get()) == 0); }

void ScratchFile::read(int64_t offset, std::span<std::byte> bytes) const {
  check(pread(fileno(file_.get()), bytes.data(), bytes.size(), offset) == std::ssize(bytes));
}

Tensor ScratchFile::keep(const Tensor& tensor) {
  const size_t bytes = tensor.byte_size();
  if (bytes == 0) return tensor;
  const int64_t offset = round_up(ftello(file_.get()), sysconf(_SC_PAGESIZE));
  check(fseeko(file_.get(), offset, SEEK_SET) == 0);
  const Tensor host = tensor.on_host();
  append(host.bytes());
  flush();
  void* start = mmap(nullptr, bytes, PROT_READ, MAP_SHARED, fileno(file_.get()), offset);
  check(start != MAP_FAILED);
  return Tensor::of_mapped_file(tensor.dtype(), tensor.shape(), start,
                                {start, [bytes](void* pages) { munmap(pages, bytes); }});
}

void ScratchFile::check(bool succeeded) const {
  if (succeeded) return;
  const int cause = errno;
  fail(ErrorCode::kIo, "cannot keep a scratch file in {}: {}", folder_.string(),
       std::generic_category().message(cause));
}

}  // namespace ingot
