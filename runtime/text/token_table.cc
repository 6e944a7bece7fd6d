#include "runtime/text/token_table.h"

#include <algorithm>
#include <string_view>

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

}  // namespace

TokenTable::TokenTable(const TokenizerSpec& spec, const std::vector<AddedToken>& added)
    : strips_space_(spec.decoder.strips_space) {
  int32_t count = 0;
  for (const auto& [token, id] : spec.bpe.vocabulary) count = std::max(count, id + 1);
  for (const AddedToken& token : added) count = std::max(count, token.id + 1);
  infos_.resize(count);

  const bool marked = spec.style == TokenizerStyle::kSentencePiece;
  for (const auto& [token, id] : spec.bpe.vocabulary) {
    infos_[id] = marked ? read_marked(token, spec.decoder)
                        : TokenInfo{.bytes = from_byte_level(token), .exists = true};
  }
  for (const AddedToken& token : added) {
    TokenInfo& info = infos_[token.id];
    if (marked) {
      info = read_marked(token.content, spec.decoder);
    } else if (!info.exists || info.bytes != from_byte_level(token.content)) {
      // It is not the vocabulary's token, so its content is plain text. `tokenizers` reads it as
      // byte-level, which garbles an "é".
      info = {.bytes = token.content, .exists = true};
    }
    info.added = true;
    info.special = token.special;
    info.normalized = token.normalized;
  }
}

const TokenInfo& TokenTable::operator[](int32_t id) const {
  static const TokenInfo kMissing;
  return id >= 0 && id < size() ? infos_[id] : kMissing;
}

}  // namespace ingot::runtime
