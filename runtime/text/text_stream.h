#pragma once

#include <cstdint>
#include <string>

#include "runtime/text/tokenizer.h"

namespace ingot::runtime {

// Decodes tokens as they are generated. One character may span several tokens, so its bytes are
// held back until it is whole. The chunks, joined, equal Tokenizer::decode of the same tokens.
class TextStream {
 public:
  explicit TextStream(const Tokenizer& tokenizer) : tokenizer_(tokenizer) {}

  // The characters that this token completes; possibly none.
  std::string push(int32_t token);

  // Ends the text: U+FFFD if a character is unfinished, else nothing. The stream can be used again.
  std::string flush();

 private:
  Tokenizer tokenizer_;
  std::string unfinished_;  // At most three bytes between calls.
};

}  // namespace ingot::runtime
