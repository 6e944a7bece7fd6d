#include "core/io/text_stream.h"

#include <iconv.h>
#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <system_error>
#include <utility>

#include "core/error.h"
#include "core/io/binary_formats.h"

namespace ingot {
namespace {

constexpr size_t kBlockBytes = 1 << 16;

}  // namespace

// The file's bytes, inflated if it is gzipped. zlib's own gzread is not used, since it ignores
// whatever follows the last member.
class TextStream::Bytes {
 public:
  Bytes(const std::filesystem::path& path, Progress progress)
      : path_(path), progress_(std::move(progress)) {
    std::error_code no_size;
    const auto size = static_cast<int64_t>(std::filesystem::file_size(path, no_size));
    total_ = no_size ? 0 : size;
    file_.open(path, std::ios::binary);
    refill();
    is_gzipped_ = unread_.starts_with("\x1F\x8B");
    constexpr int kExpectGzipHeader = 16;
    if (is_gzipped_ && inflateInit2(&zlib_, MAX_WBITS + kExpectGzipHeader) != Z_OK)
      throw std::bad_alloc();
  }
  Bytes(const Bytes&) = delete;
  ~Bytes() { inflateEnd(&zlib_); }

  bool is_gzipped() const { return is_gzipped_; }

  // Every block but the last is full, and after the last they are empty.
  std::string_view read() {
    if (is_gzipped_) return inflate_block();
    refill();
    return std::exchange(unread_, {});
  }

 private:
  // Returns whether any of the file is unread.
  bool refill() {
    if (!unread_.empty() || file_.eof()) return !unread_.empty();
    const std::streamsize count = file_.read(raw_.data(), kBlockBytes).gcount();
    if (file_.fail() && !file_.eof()) {
      const int cause = errno;
      fail(cause == ENOENT ? ErrorCode::kNotFound : ErrorCode::kIo, "cannot read {}: {}",
           path_.string(), std::generic_category().message(cause));
    }
    unread_ = std::string_view(raw_).substr(0, count);
    done_ += count;
    if (progress_) progress_(done_, total_);
    return count > 0;
  }

  std::string_view inflate_block() {
    inflated_.resize(kBlockBytes);
    zlib_.next_out = reinterpret_cast<Bytef*>(inflated_.data());
    zlib_.avail_out = kBlockBytes;
    while (zlib_.avail_out > 0 && (refill() || in_member_)) {
      if (!in_member_ && unread_[0] == '\0') {  // Some writers pad a file with zeros.
        unread_.remove_prefix(1);
        continue;
      }
      zlib_.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(unread_.data()));
      zlib_.avail_in = unread_.size();
      const int status = inflate(&zlib_, Z_NO_FLUSH);
      unread_.remove_prefix(unread_.size() - zlib_.avail_in);
      in_member_ = status != Z_STREAM_END;
      if (!in_member_) {
        inflateReset(&zlib_);
      } else if (status == Z_BUF_ERROR) {
        fail(ErrorCode::kCorrupt, "{} is cut short: its gzip data does not end", path_.string());
      } else if (status != Z_OK) {
        fail(ErrorCode::kCorrupt, "{} is a damaged gzip file: {}", path_.string(),
             zlib_.msg != nullptr ? zlib_.msg : zError(status));
      }
    }
    return std::string_view(inflated_).substr(0, kBlockBytes - zlib_.avail_out);
  }

  std::filesystem::path path_;
  Progress progress_;
  std::ifstream file_;
  int64_t done_ = 0;
  int64_t total_ = 0;
  std::string raw_ = std::string(kBlockBytes, '\0');
  std::string_view unread_;  // The end of `raw_`.
  bool is_gzipped_ = false;
  bool in_member_ = false;
  z_stream zlib_ = {};
  std::string inflated_;
};

// UTF-8 passes through iconv too, which checks it.
class TextStream::Decoder {
 public:
  Decoder(std::string name, std::string_view start)
      : name_(std::move(name)),
        encoding_(start.starts_with("\xFF\xFE") || start.starts_with("\xFE\xFF") ? "UTF-16"
                                                                                 : "UTF-8"),
        iconv_(iconv_open("UTF-8", encoding_)) {
    if (reinterpret_cast<intptr_t>(iconv_) == -1)
      fail(ErrorCode::kUnsupported, "{}: this system cannot read {}", name_, encoding_);
  }
  Decoder(const Decoder&) = delete;
  ~Decoder() { iconv_close(iconv_); }

  // Appends the text of `bytes`, which are empty at the end of the file.
  void decode(std::string_view bytes, std::string& text) {
    pending_ += bytes;
    decoded_.resize(2 * pending_.size());
    char* in = pending_.data();
    char* out = decoded_.data();
    size_t in_left = pending_.size();
    size_t out_left = decoded_.size();
    const bool stopped = iconv(iconv_, &in, &in_left, &out, &out_left) == static_cast<size_t>(-1);
    const bool is_invalid = stopped && (errno != EINVAL || bytes.empty());
    pending_.erase(0, pending_.size() - in_left);
    decoded_.resize(decoded_.size() - out_left);

    for (const char letter : decoded_) {
      if (letter == '\0') {
        fail(ErrorCode::kInvalidArgument,
             "{}, line {} holds NUL bytes, as binary files and UTF-16 without a byte-order mark "
             "do; save it as UTF-8 text",
             name_, line_);
      }
      if (std::exchange(holds_return_, letter == '\r') && letter != '\n') text += '\r';
      if (letter != '\r') text += letter;
      if (letter == '\n') ++line_;
    }
    if (bytes.empty() && std::exchange(holds_return_, false)) text += '\r';
    if (is_invalid) {
      fail(ErrorCode::kCorrupt,
           "{}, line {}: not valid {} at the byte 0x{:02X}. The file is cut short, or in another "
           "encoding, such as Windows-1252; save it as UTF-8 (in Excel, as \"CSV UTF-8\")",
           name_, line_, encoding_, static_cast<uint8_t>(pending_[0]));
    }
  }

 private:
  std::string name_;
  const char* encoding_;
  iconv_t iconv_;
  std::string pending_;  // The start of a character that the last block ended in.
  std::string decoded_;
  bool holds_return_ = false;  // A CR waits for the next character, which may be its LF.
  int64_t line_ = 1;
};

TextStream::TextStream(const std::filesystem::path& path, Progress progress)
    : name_(path.string()), bytes_(std::make_unique<Bytes>(path, std::move(progress))) {
  std::string_view bytes = bytes_->read();
  refuse_binary_formats(path, bytes);
  decoder_ = std::make_unique<Decoder>(name_, bytes);
  for (;; bytes = bytes_->read()) {
    decoder_->decode(bytes, head_);
    head_is_all_ = bytes.empty();
    if (head_is_all_ || head_.size() >= kBlockBytes) break;
  }
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (head_.starts_with(kByteOrderMark)) head_.erase(0, kByteOrderMark.size());
}

TextStream::~TextStream() = default;

std::string_view TextStream::read() {
  if (!std::exchange(head_was_read_, true)) return head_;
  block_.clear();
  for (bool has_more = true; has_more && block_.empty();) {
    const std::string_view bytes = bytes_->read();
    decoder_->decode(bytes, block_);
    has_more = !bytes.empty();
  }
  return block_;
}

bool TextStream::is_gzipped() const { return bytes_->is_gzipped(); }

}  // namespace ingot
