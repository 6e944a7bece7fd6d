#include "runtime/text/text_stream.h"

#include <utility>

#include "runtime/text/utf8.h"

namespace ingot::runtime {

std::string TextStream::push(int32_t token) {
  unfinished_ += tokenizer_.bytes_of(token);
  const size_t settled = unfinished_.size() - unfinished_utf8_size(unfinished_);
  std::string chunk = repair_utf8(std::string_view(unfinished_).substr(0, settled));
  unfinished_.erase(0, settled);
  return chunk;
}

std::string TextStream::flush() { return repair_utf8(std::exchange(unfinished_, {})); }

}  // namespace ingot::runtime
