#include "runtime/text/token_table.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "runtime/text/byte_level.h"
#include "runtime/text/sentencepiece.h"

namespace ingot::runtime {
namespace {

TokenInfo read_marked(std::string_view token, const DecoderSpec& decoder) {
  if (const auto byte = from_byte_token(token); byte && decoder.byte_fallback) {
    return {
        .bytes = std::string(1, static_cast<char>(*byte)), .exists = true, .fallback_byte = true};
  }
  TokenInfo info = {.bytes = unmark_spaces(token), .exists = true};
  if (decoder.drops_opening_markers) info.opening_bytes = unmark_spaces(token, "");
  return info;
}

// A word gets a space before it, unless it is a mark that closes a clause.
TokenInfo read_word_piece(std::string_view token, const DecoderSpec& decoder) {
  TokenInfo info = {
      .bytes = std::string(token), .opening_bytes = std::string(token), .exists = true};
  if (token.starts_with(decoder.continuation)) {
    info.bytes.erase(0, decoder.continuation.size());
  } else if (token.find_first_of(".,!?") != 0) {
    info.bytes.insert(0, " ");
  }
  return info;
}

}  // namespace

TokenTable::TokenTable(Vocabulary vocabulary, const TokenizerSpec& spec,
                       const std::vector<AddedToken>& added)
    : vocabulary_(std::move(vocabulary)),
      decoder_(spec.decoder),
      style_(spec.style),
      size_(vocabulary_.id_count()) {
  for (const AddedToken& token : added) {
    size_ = std::max(size_, token.id + 1);
    TokenInfo info = (*this)[token.id];
    if (style_ != TokenizerStyle::kByteLevel) {
      info = read(token.content);
    } else if (!info.exists || info.bytes != from_byte_level(token.content)) {
      // It is not the vocabulary's token, so its content is plain text. `tokenizers` reads it as
      // byte-level, which garbles an "é".
      info = {.bytes = token.content, .exists = true};
    }
    info.added = true;
    info.special = token.special;
    info.normalized = token.normalized;
    added_[token.id] = std::move(info);
  }
}

TokenInfo TokenTable::operator[](int32_t id) const {
  if (const auto found = added_.find(id); found != added_.end()) return found->second;
  const std::optional<std::string_view> token = vocabulary_.token_of(id);
  return token ? read(*token) : TokenInfo();
}

TokenInfo TokenTable::read(std::string_view token) const {
  if (style_ == TokenizerStyle::kByteLevel)
    return {.bytes = from_byte_level(token), .exists = true};
  return style_ == TokenizerStyle::kWordPiece ? read_word_piece(token, decoder_)
                                              : read_marked(token, decoder_);
}

}  // namespace ingot::runtime
