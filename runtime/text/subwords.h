#pragma once

// The tokenizers of encoders: WordPiece and Unigram, with their normalizers and pre-tokenizers.

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "core/io/json.h"
#include "runtime/text/added_tokens.h"
#include "runtime/text/tokenizer_spec.h"
#include "runtime/text/vocabulary.h"

namespace ingot::runtime {

// Immutable and thread-safe.
class Subwords {
 public:
  virtual ~Subwords() = default;

  // Appends the tokens of valid UTF-8, without a frame. No byte of the `literal` ranges becomes
  // part of a special token. Unless `places` is null, it gets the bytes that each token came from.
  virtual void encode(std::string_view text, std::span<const ByteRange> literal,
                      std::vector<int32_t>& tokens, std::vector<ByteRange>* places) const = 0;
};

// Sets the style, the vocabulary, any scores and the decoder, from a "model" that is not BPE.
void read_subword_model(const Json& model, TokenizerSpec& spec);

// Reads the other stages from spec.settings_json. `added` have their ids.
std::shared_ptr<const Subwords> make_subwords(const TokenizerSpec& spec,
                                              const Vocabulary& vocabulary,
                                              const std::vector<AddedToken>& added);

}  // namespace ingot::runtime
