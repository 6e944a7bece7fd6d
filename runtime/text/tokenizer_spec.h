#pragma once

// What a tokenizer.json says, as plain data. Text passes through the parts in this order: added
// tokens that match raw text, the normalizer, the other added tokens, the splits or Metaspace, BPE,
// the frame.

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace ingot::runtime {

enum class TokenizerStyle : uint8_t {
  kByteLevel,      // BPE over bytes, in the alphabet of byte_level.h: GPT-2, Llama 3, Mistral NeMo.
  kSentencePiece,  // BPE over characters, spelled as in sentencepiece.h: Llama 2, Mistral 7B.
  // These two are the encoders'. subwords.h runs them.
  kWordPiece,  // BERT, DistilBERT, MPNet.
  kUnigram,    // XLM-R. It is spelled as in sentencepiece.h.
};

inline bool is_bpe(TokenizerStyle style) {
  return style == TokenizerStyle::kByteLevel || style == TokenizerStyle::kSentencePiece;
}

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
  bool drops_gaps = false;
};

// The pre-tokenizer that turns spaces into markers.
struct MetaspaceSpec {
  // Which texts get a marker in front, unless they begin with one.
  enum Prefix : uint8_t {
    kNever,
    kFirst,   // The start of the input.
    kAlways,  // Also what follows an added token.
  };
  Prefix prefix = kAlways;
  bool split = true;  // Cuts before each marker.
};

// A symbol is a byte or a character, by the style.
struct BpeSpec {
  std::vector<std::pair<std::string, std::string>> merges;  // The earliest applies first.
  std::optional<std::string> unknown_token;  // Without one, a symbol with no token is dropped.
  bool fuse_unknown = false;                 // A run of such symbols gives one unknown token.
  bool ignore_merges = false;                // A piece that is itself a token is not merged.
  bool byte_fallback = false;                // A character with no token gives "<0xNN>" tokens.
};

// The flags are for the styles that mark spaces. Markers always become spaces.
struct DecoderSpec {
  bool byte_fallback = false;          // "<0xNN>" tokens become bytes.
  bool strips_space = false;           // One space at the start of the text is dropped.
  bool drops_opening_markers = false;  // All markers in the first token are dropped.
  std::string continuation;            // What starts a WordPiece token within a word: "##".
};

struct TokenizerSpec {
  TokenizerStyle style = TokenizerStyle::kByteLevel;
  std::vector<std::pair<std::string, int32_t>> vocabulary;  // Spelled as the file spells them.
  std::vector<double> scores;                               // Unigram's log-probabilities, by id.
  std::vector<AddedToken> added_tokens;                     // Their ids are not yet assigned.
  // From here to `bpe`, the fields are only for the styles of BPE.
  bool nfc = false;
  // The SentencePiece style marks spaces in the normalizer (older files), or with Metaspace.
  bool marks_spaces = false;
  bool prepends_marker = false;  // At the start and after each raw added token, whatever follows.
  std::optional<MetaspaceSpec> metaspace;
  std::vector<SplitSpec> splits;  // Only in the byte-level style.
  BpeSpec bpe;
  // The frame that the post-processor puts around a text.
  std::vector<int32_t> prefix;
  std::vector<int32_t> suffix;
  DecoderSpec decoder;
  // The file without its tokens and merges, which parses to this same spec without them.
  std::string settings_json;

  // Whether a SentencePiece-style tokenizer puts a space before the first word of a text.
  bool adds_space_prefix() const {
    return prepends_marker || (metaspace && metaspace->prefix != MetaspaceSpec::kNever);
  }
};

// Fails with kCorrupt, or with kUnsupported and the name of whatever the spec cannot express.
TokenizerSpec parse_tokenizer_json(std::string_view text);

// `tokenizers` disregards the ids that the file gives to added tokens. One that `find` knows from
// the vocabulary has its id from there, and the others are numbered in order from `next_id`.
std::vector<AddedToken> number_added_tokens(
    const TokenizerSpec& spec, int32_t next_id,
    const std::function<std::optional<int32_t>(std::string_view)>& find);

}  // namespace ingot::runtime
