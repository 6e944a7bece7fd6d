#include "runtime/text/tokenizer.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "core/error.h"
#include "runtime/text/added_tokens.h"
#include "runtime/text/bpe.h"
#include "runtime/text/byte_level.h"
#include "runtime/text/nfc.h"
#include "runtime/text/pre_tokenizer.h"
#include "runtime/text/tokenizer_spec.h"
#include "runtime/text/utf8.h"

namespace ingot::runtime {
namespace {

struct TokenInfo {
  std::string bytes;
  bool special = false;
};

// `tokenizers` disregards the ids that the file gives to added tokens. One that is in the
// vocabulary has its id from there, and the others are numbered in order after the vocabulary.
std::vector<AddedToken> number_added_tokens(const TokenizerSpec& spec, const Bpe& bpe) {
  std::vector<AddedToken> numbered;
  std::unordered_map<std::string_view, size_t> positions;
  auto next_id = static_cast<int32_t>(spec.bpe.vocabulary.size());
  for (const AddedToken& token : spec.added_tokens) {
    if (token.content.empty()) continue;
    const auto [position, is_new] = positions.emplace(token.content, numbered.size());
    if (is_new) {
      const auto known = bpe.find(token.content);
      numbered.push_back({.id = known ? *known : next_id++});
    }
    // A token that is listed twice keeps its first id and its last flags.
    AddedToken& entry = numbered[position->second];
    const int32_t id = entry.id;
    entry = token;
    entry.id = id;
  }
  return numbered;
}

AddedTokens select_added_tokens(std::vector<AddedToken> tokens, bool normalized, bool nfc) {
  std::erase_if(tokens, [&](const AddedToken& token) { return token.normalized != normalized; });
  if (normalized && nfc) {
    for (AddedToken& token : tokens) token.content = to_nfc(token.content);
  }
  return AddedTokens(std::move(tokens));
}

std::vector<TokenInfo> index_by_id(const BpeSpec& spec, const Bpe& bpe,
                                   const std::vector<AddedToken>& added) {
  int32_t size = 0;
  for (const auto& [token, id] : spec.vocabulary) size = std::max(size, id + 1);
  for (const AddedToken& token : added) size = std::max(size, token.id + 1);
  std::vector<TokenInfo> infos(size);
  for (const auto& [token, id] : spec.vocabulary) infos[id].bytes = from_byte_level(token);
  for (const AddedToken& token : added) {
    // Its content is plain text. `tokenizers` reads it as byte-level, which garbles an "é".
    if (!bpe.find(token.content)) infos[token.id].bytes = token.content;
    infos[token.id].special = token.special;
  }
  return infos;
}

}  // namespace

struct Tokenizer::Pipeline {
  AddedTokens raw_tokens;
  bool nfc;
  AddedTokens normalized_tokens;
  PreTokenizer pre_tokenizer;
  Bpe bpe;
  std::vector<int32_t> prefix;
  std::vector<int32_t> suffix;
  std::vector<TokenInfo> infos;  // By id.
};

Tokenizer::Tokenizer(std::shared_ptr<const Pipeline> pipeline) : pipeline_(std::move(pipeline)) {}

Tokenizer Tokenizer::from_json(std::string_view json) {
  const TokenizerSpec spec = parse_tokenizer_json(json);
  Bpe bpe(spec.bpe);
  const std::vector<AddedToken> added = number_added_tokens(spec, bpe);
  std::vector<TokenInfo> infos = index_by_id(spec.bpe, bpe, added);
  for (const auto* frame : {&spec.prefix, &spec.suffix}) {
    for (const int32_t id : *frame) {
      if (std::cmp_less(id, infos.size())) continue;
      fail(ErrorCode::kCorrupt, "post_processor: adds id {}, but there are only {} tokens", id,
           infos.size());
    }
  }
  return Tokenizer(std::make_shared<const Pipeline>(Pipeline{
      .raw_tokens = select_added_tokens(added, /*normalized=*/false, spec.nfc),
      .nfc = spec.nfc,
      .normalized_tokens = select_added_tokens(added, /*normalized=*/true, spec.nfc),
      .pre_tokenizer = PreTokenizer(spec.splits),
      .bpe = std::move(bpe),
      .prefix = spec.prefix,
      .suffix = spec.suffix,
      .infos = std::move(infos),
  }));
}

std::vector<int32_t> Tokenizer::encode(std::string_view text, EncodeOptions options) const {
  check_utf8(text);
  const Pipeline& pipeline = *pipeline_;
  std::vector<int32_t> tokens;
  const PreTokenizer::Visit encode_piece = [&](std::string_view piece) {
    pipeline.bpe.encode(piece, tokens);
  };

  if (options.post_process) tokens = pipeline.prefix;
  for (const auto& outer : pipeline.raw_tokens.split(text, options.parse_special)) {
    const std::string composed = pipeline.nfc ? to_nfc(outer.text) : std::string();
    const std::string_view normalized = pipeline.nfc ? composed : outer.text;
    for (const auto& inner : pipeline.normalized_tokens.split(normalized, options.parse_special)) {
      pipeline.pre_tokenizer.split(inner.text, encode_piece);
      if (inner.token) tokens.push_back(*inner.token);
    }
    if (outer.token) tokens.push_back(*outer.token);
  }
  if (options.post_process) {
    tokens.insert(tokens.end(), pipeline.suffix.begin(), pipeline.suffix.end());
  }
  return tokens;
}

std::string Tokenizer::decode(std::span<const int32_t> tokens) const {
  std::string bytes;
  for (const int32_t token : tokens) bytes += bytes_of(token);
  return repair_utf8(bytes);
}

int32_t Tokenizer::size() const { return static_cast<int32_t>(pipeline_->infos.size()); }

bool Tokenizer::is_special(int32_t token) const {
  return token >= 0 && token < size() && pipeline_->infos[token].special;
}

std::string_view Tokenizer::bytes_of(int32_t token) const {
  require(token >= 0, "cannot decode token id {}: ids are not negative", token);
  return token < size() ? pipeline_->infos[token].bytes : std::string_view();
}

}  // namespace ingot::runtime
