#pragma once

#include <cstdint>
#include <string>

#include "runtime/text/tokenizer.h"

namespace ingot::runtime {

// Decodes tokens as they are generated. One character may span several tokens, so its bytes are
// held back until it is whole. A run of "<0xNN>" tokens is held back until it ends, because one
// stray byte turns all of it into U+FFFD. The chunks, joined, equal Tokenizer::decode of the same
// tokens with the same options.
class TextStream {
 public:
  explicit TextStream(const Tokenizer& tokenizer, DecodeOptions options = {})
      : tokenizer_(tokenizer), options_(options) {}

  // The characters that this token completes; possibly none.
  std::string push(int32_t token);

  // Ends the text, and gives what was held back. The stream can be used again.
  std::string flush();

 private:
  std::string end_byte_run();
  std::string without_prefix(std::string chunk);

  Tokenizer tokenizer_;
  DecodeOptions options_;
  std::string unfinished_;  // At most three bytes between calls.
  std::string byte_run_;
  bool has_token_ = false;
  bool has_text_ = false;
};

}  // namespace ingot::runtime
