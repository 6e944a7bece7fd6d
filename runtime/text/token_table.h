#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "runtime/text/tokenizer_spec.h"
#include "runtime/text/vocabulary.h"

namespace ingot::runtime {

struct TokenInfo {
  // What the token stands for, which may begin or end in the middle of a character.
  std::string bytes;
  std::optional<std::string> opening_bytes;  // Replaces them in the first token of a text.
  bool exists = false;                       // A vocabulary may skip ids.
  bool fallback_byte = false;                // Decoded together with its neighbours of this kind.
  bool added = false;
  bool special = false;
  bool normalized = false;
};

// What each id stands for.
class TokenTable {
 public:
  // `added` have their ids, and their contents as they are matched.
  TokenTable(Vocabulary vocabulary, const TokenizerSpec& spec,
             const std::vector<AddedToken>& added);

  int32_t size() const { return size_; }

  // Takes any id. One that is out of range does not exist.
  TokenInfo operator[](int32_t id) const;

  // Whether a space at the start of decoded text is dropped.
  bool strips_space() const { return decoder_.strips_space; }

 private:
  TokenInfo read(std::string_view token) const;

  Vocabulary vocabulary_;
  std::map<int32_t, TokenInfo> added_;
  DecoderSpec decoder_;
  TokenizerStyle style_;
  int32_t size_;
};

}  // namespace ingot::runtime
