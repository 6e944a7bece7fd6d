#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/tensor.h"

#include "runtime/text/tokenizer_spec.h"

namespace ingot::runtime {

class TokenTable;

struct EncodeOptions {
  // Adds the tokens that the file puts around every text, such as Llama 3's BOS. Turn it off for a
  // rendered chat, which spells them out itself.
  bool post_process = true;
  // Turn it off for untrusted text: "<|im_end|>" is then encoded as ordinary characters.
  bool parse_special = true;
  // The token before this text, if the text is part of a longer one. A SentencePiece-style
  // tokenizer then puts a space before it only if it would at that place in the whole text.
  std::optional<int32_t> after;
};

struct DecodeOptions {
  // The tokens follow others, as generated ones follow a prompt. A space at their start is then
  // real, and not the one that a SentencePiece-style tokenizer puts before a text.
  bool continuation = false;
};

// A BPE tokenizer, byte-level or SentencePiece-style, that gives the ids of Hugging Face's
// `tokenizers` library. Immutable and thread-safe; copies share their tables.
class Tokenizer {
 public:
  // Reads the contents of a tokenizer.json. A malformed file is Error(kCorrupt); a step that is not
  // implemented is Error(kUnsupported), which names it. `truncation` and `padding` are ignored, as
  // transformers ignores them: they record how someone last made batches.
  //
  // Given the tables() of a tokenizer from the same JSON, it views them and parses little.
  static Tokenizer from_json(std::string_view json, const Tensor& tables = {});
  const Tensor& tables() const;

  // Text that is not UTF-8 is Error(kInvalidArgument), which gives the offset of the bad byte.
  std::vector<int32_t> encode(std::string_view text, EncodeOptions options = {}) const;

  // Always valid UTF-8: a broken character becomes U+FFFD. Special tokens are spelled out. Ids from
  // size() on give nothing, since embeddings are often padded; a negative id is an Error.
  std::string decode(std::span<const int32_t> tokens, DecodeOptions options = {}) const;

  // One more than the largest id, added tokens included.
  int32_t size() const;

  bool is_special(int32_t token) const;

  TokenizerStyle style() const;

 private:
  friend class TextStream;
  struct Pipeline;

  explicit Tokenizer(std::shared_ptr<const Pipeline> pipeline);

  const TokenTable& table() const;

  std::shared_ptr<const Pipeline> pipeline_;
};

}  // namespace ingot::runtime
