#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/tensor.h"
#include "runtime/text/added_tokens.h"
#include "runtime/text/tokenizer_spec.h"

namespace ingot::runtime {

class Subwords;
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
  // The untrusted parts of a text that is otherwise trusted, sorted and disjoint. No byte of theirs
  // becomes part of a special token.
  std::span<const ByteRange> literal;
  // It fails with kContextFull as soon as the text is known to have more, without reading the rest.
  int64_t most_tokens = INT64_MAX;
};

struct DecodeOptions {
  // The tokens follow others, as generated ones follow a prompt. A space at their start is then
  // real, and not the one that a SentencePiece-style tokenizer puts before a text.
  bool continuation = false;
};

// How a model speaks. As in transformers, it travels with the tokenizer. ModelInfo has the same
// fields, and says what each holds.
struct ChatSettings {
  std::string chat_template;
  std::map<std::string, std::string> named_chat_templates;
  std::map<std::string, std::string> special_tokens;
  std::vector<int32_t> stop_tokens;
};

// A tokenizer of any TokenizerStyle, which gives the ids of Hugging Face's `tokenizers` library.
// Immutable and thread-safe; copies share their tables.
class Tokenizer {
 public:
  // Reads the contents of a tokenizer.json. A malformed file is Error(kCorrupt); a step that is not
  // implemented is Error(kUnsupported), which names it. `truncation` and `padding` are ignored, as
  // transformers ignores them: they record how someone last made batches.
  //
  // Given the tables() of a tokenizer from the same JSON, it views them and parses little.
  static Tokenizer from_json(std::string_view json, const Tensor& tables = {});
  const Tensor& tables() const;

  // The same tokenizer, for a model that speaks like this. One from JSON alone has empty settings.
  Tokenizer with_chat(ChatSettings chat) const;
  const ChatSettings& chat() const { return *chat_; }

  // Text that is not UTF-8 is Error(kInvalidArgument), which gives the offset of the bad byte.
  std::vector<int32_t> encode(std::string_view text, EncodeOptions options = {}) const;

  // The start of a sequence, for a model to go on from. It opens with the tokens that the file puts
  // before every text, once, also if it spells them out itself. None follow it.
  std::vector<int32_t> encode_prompt(std::string_view text, int64_t most_tokens = INT64_MAX) const;
  // Those opening tokens, such as Llama 3's BOS.
  std::span<const int32_t> opening() const;

  // Always valid UTF-8: a broken character becomes U+FFFD. Special tokens are spelled out. Ids from
  // size() on give nothing, since embeddings are often padded; a negative id is an Error.
  std::string decode(std::span<const int32_t> tokens, DecodeOptions options = {}) const;

  // One more than the largest id, added tokens included.
  int32_t size() const;

  // What a token stands for within a text. It may begin or end in the middle of a character, and is
  // empty for an id that the tokenizer lacks.
  std::string bytes_of(int32_t token) const;
  bool is_special(int32_t token) const;
  // Whether it is matched whole before BPE runs, as special tokens and markers like "<think>" are.
  bool is_added(int32_t token) const;

  TokenizerStyle style() const;

 private:
  friend class Framer;
  friend class TextStream;
  struct Pipeline;

  explicit Tokenizer(std::shared_ptr<const Pipeline> pipeline);

  const TokenTable& table() const;
  const Subwords* subwords() const;  // Null in the styles of BPE.
  std::string_view settings_json() const;

  std::shared_ptr<const Pipeline> pipeline_;
  std::shared_ptr<const ChatSettings> chat_ = std::make_shared<const ChatSettings>();
};

}  // namespace ingot::runtime
