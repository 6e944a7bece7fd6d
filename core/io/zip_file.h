#pragma once

#include <cstdio>
#include <filesystem>
#include <memory>
#include <string>

#include "core/io/file.h"
#include "core/tensor.h"

struct zip;

namespace ingot {

// Reads a zip file. Its errors do not name the path.
class ZipFile {
 public:
  explicit ZipFile(const std::filesystem::path& path);

  std::string first_name() const;
  bool contains(const std::string& name) const;
  // The entry's bytes, as u8. They view the mapped file if they are stored uncompressed. A CRC of
  // 0 then goes unchecked, since PyTorch can be told to leave it out.
  Tensor read(const std::string& name) const;

 private:
  MappedFile mapped_;
  std::FILE* stream_;  // The archive owns it.
  std::shared_ptr<zip> archive_;
};

}  // namespace ingot
