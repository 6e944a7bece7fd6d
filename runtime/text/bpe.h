#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/text/tokenizer_spec.h"
#include "runtime/text/vocabulary.h"

namespace ingot::runtime {

// Byte-pair encoding: a piece starts as one token for each byte or character, and neighbours are
// merged, the earliest rule first and leftmost on ties, until no rule applies.
class Bpe {
 public:
  // Takes only the settings from `spec`. Fails with kCorrupt if the unknown token is missing.
  Bpe(Vocabulary vocabulary, const BpeSpec& spec, TokenizerStyle style);

  // Whether encode() gives this token for a symbol that it has no other token for.
  bool is_unknown(int32_t token) const { return token == unknown_id_; }

  // Appends the piece's tokens, in O(n log n): a piece can be as long as the whole text.
  void encode(std::string_view piece, std::vector<int32_t>& tokens) const;

 private:
  static constexpr int32_t kNone = -1;

  // These append the tokens that merging starts from.
  void append_bytes(std::string_view piece, std::vector<int32_t>& tokens) const;
  void append_characters(std::string_view piece, std::vector<int32_t>& tokens) const;

  // Merges tokens[first...] in place.
  void merge(std::vector<int32_t>& tokens, size_t first) const;

  Vocabulary vocabulary_;
  std::array<int32_t, 256> byte_ids_{};  // kNone for a byte that has no token.
  int32_t unknown_id_ = kNone;
  bool byte_level_;
  bool fuse_unknown_;
  bool ignore_merges_;
};

}  // namespace ingot::runtime
