#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <span>

namespace ingot::qat {

// Bytes that would not fit in memory. The file has no name, so it goes with the process, however
// that ends. It is read without a mapping, so its pages never count as the process's.
class ScratchFile {
 public:
  explicit ScratchFile(std::filesystem::path folder);

  void append(std::span<const std::byte> bytes);
  // Must come between the last append() and the first read().
  void flush();
  void read(int64_t offset, std::span<std::byte> bytes) const;

 private:
  void check(bool succeeded) const;

  std::filesystem::path folder_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
};

}  // namespace ingot::qat
