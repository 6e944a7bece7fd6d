#pragma once

// What a tokenizer.json says, as plain data. Text passes through the parts in this order: added
// tokens that match raw text, the normalizer, the other added tokens, the splits, BPE, the frame.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace ingot::runtime {

struct AddedToken {
  std::string content;
  int32_t id = 0;
  bool special = false;
  bool normalized = false;   // Matched after the normalizer has run, not before.
  bool single_word = false;  // Not matched next to a word character.
  bool lstrip = false;       // Swallows the white space before it.
  bool rstrip = false;       // Swallows the white space after it.
};

// One step of the pre-tokenizer. It cuts a piece around each match, and keeps matches and gaps.
struct SplitSpec {
  enum Kind : uint8_t {
    kRegex,
    kLiteral,
    kEachDigit,
    kDigitRuns,
    kPrefixSpace,  // Cuts nothing: puts a space before a piece that lacks one.
  };
  Kind kind;
  std::string pattern;  // For kRegex and kLiteral.
};

// Tokens are spelled as the file spells them, in the byte-level alphabet.
struct BpeSpec {
  std::vector<std::pair<std::string, int32_t>> vocabulary;
  std::vector<std::pair<std::string, std::string>> merges;  // The earliest applies first.
  std::optional<std::string> unknown_token;  // Without one, a byte that has no token is dropped.
  bool fuse_unknown = false;                 // A run of such bytes gives one unknown token.
  bool ignore_merges = false;                // A piece that is itself a token is not merged.
};

struct TokenizerSpec {
  std::vector<AddedToken> added_tokens;  // Their ids are not yet assigned.
  bool nfc = false;
  std::vector<SplitSpec> splits;
  BpeSpec bpe;
  // The frame that the post-processor puts around a text.
  std::vector<int32_t> prefix;
  std::vector<int32_t> suffix;
};

// Fails with kCorrupt, or with kUnsupported and the name of whatever the spec cannot express.
TokenizerSpec parse_tokenizer_json(std::string_view text);

}  // namespace ingot::runtime
