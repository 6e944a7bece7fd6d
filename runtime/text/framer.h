#pragma once

// What an encoder reads: a text or a pair of them, cut to a length, between its tokenizer's marks.

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "core/io/json.h"
#include "runtime/text/tokenizer.h"

namespace ingot::runtime {

struct FramedText {
  std::vector<int32_t> tokens;
  std::vector<int32_t> types;  // For each token. BERT's are 1 from the second text on.
  int64_t cut_tokens = 0;      // How many of the texts' tokens did not fit.
};

// A token of a text, and the bytes of that text which it came from. Tokens that divide a character
// each have all of it, and one that a normalizer made of several characters has them all.
struct PlacedToken {
  int32_t id;
  ByteRange bytes;
};

// Immutable and thread-safe. Its tokens are those of `tokenizers`, with "longest_first" truncation.
class Framer {
 public:
  explicit Framer(Tokenizer tokenizer);

  // The tokens of `trusted` and `text` together, without a frame. Only within `trusted` does
  // "[SEP]" or the like become a special token.
  std::vector<int32_t> tokens_of(std::string_view trusted, std::string_view text) const;
  // Those of one text, with their places. It takes no SentencePiece-style BPE.
  std::vector<PlacedToken> placed_tokens_of(std::string_view text, bool parses_special) const;

  // The frame counts towards `most_tokens`. Both fail if it leaves no room for a token of each
  // text.
  FramedText frame(std::span<const int32_t> text, int64_t most_tokens) const;
  FramedText frame(std::vector<int32_t> first, std::vector<int32_t> second,
                   int64_t most_tokens) const;

  // How many tokens stand before a single text.
  int64_t opening_size() const { return std::ssize(tokenizer_.opening()); }

 private:
  // A mark, or the place of a text.
  struct Slot {
    int32_t id;  // kFirstText, kSecondText or a token.
    int32_t type;
  };
  static constexpr int32_t kFirstText = -1;
  static constexpr int32_t kSecondText = -2;

  void read_layouts(const Json& post_processor);
  std::vector<Slot> read_template(const Json& step, const char* key) const;
  std::vector<PlacedToken> align_bytes(std::string_view text,
                                       const std::vector<int32_t>& tokens) const;
  static FramedText fill(const std::vector<Slot>& layout, std::span<const int32_t> first,
                         std::span<const int32_t> second);

  Tokenizer tokenizer_;
  bool composes_ = false;  // Whether a byte-level tokenizer puts text into NFC.
  std::vector<Slot> single_ = {{kFirstText, 0}};
  std::vector<Slot> pair_ = {{kFirstText, 0}, {kSecondText, 1}};
};

}  // namespace ingot::runtime
