#pragma once

// The text of a data file, which may be gzipped, and may be a pipe.

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "core/progress.h"

namespace ingot {

// Reads the file once, and gives UTF-8 without a byte-order mark and with LF for CRLF. UTF-16 is
// read if it has its mark. Any other encoding is refused with its line, and a known binary format
// by its name. Progress is in bytes of the file, and its total is 0 for a pipe.
class TextStream {
 public:
  explicit TextStream(const std::filesystem::path& path, Progress progress = {});
  ~TextStream();

  // At least the first 64 KiB of the text, to tell its kind by. Reading starts with these too.
  std::string_view head() const { return head_; }
  bool head_is_all() const { return head_is_all_; }

  // The next block, of whole characters. It is valid until the next call, and empty only at the
  // end.
  std::string_view read();

  const std::string& name() const { return name_; }
  bool is_gzipped() const;

 private:
  class Bytes;
  class Decoder;

  std::string name_;
  std::unique_ptr<Bytes> bytes_;
  std::unique_ptr<Decoder> decoder_;
  std::string head_;
  bool head_is_all_ = false;
  bool head_was_read_ = false;
  std::string block_;
};

}  // namespace ingot
