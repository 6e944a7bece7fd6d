#include "runtime/text/text_stream.h"

#include <utility>

#include "core/error.h"
#include "runtime/text/token_table.h"
#include "runtime/text/utf8.h"

namespace ingot::runtime {

std::string TextStream::push(int32_t token) {
  require(token >= 0, "cannot decode token id {}: ids are not negative", token);
  const TokenInfo info = tokenizer_.table()[token];
  if (!info.exists) return {};
  const bool opens = !std::exchange(has_token_, true) && !options_.continuation;
  if (info.fallback_byte) {
    byte_run_ += info.bytes;
    return {};
  }
  std::string chunk = end_byte_run();
  unfinished_ += opens && info.opening_bytes ? *info.opening_bytes : info.bytes;
  const size_t settled = unfinished_.size() - unfinished_utf8_size(unfinished_);
  chunk += repair_utf8(std::string_view(unfinished_).substr(0, settled));
  unfinished_.erase(0, settled);
  return without_prefix(std::move(chunk));
}

std::string TextStream::flush() {
  std::string chunk = without_prefix(end_byte_run() + repair_utf8(std::exchange(unfinished_, {})));
  has_token_ = has_text_ = false;
  return chunk;
}

std::string TextStream::end_byte_run() {
  std::string run = std::exchange(byte_run_, {});
  if (repair_utf8(run) == run) return run;
  std::string replaced;
  for (size_t i = 0; i < run.size(); ++i) replaced += kReplacementCharacter;
  return replaced;
}

std::string TextStream::without_prefix(std::string chunk) {
  if (chunk.empty() || std::exchange(has_text_, true) || options_.continuation) return chunk;
  if (tokenizer_.table().strips_space() && chunk.starts_with(' ')) chunk.erase(0, 1);
  return chunk;
}

}  // namespace ingot::runtime
