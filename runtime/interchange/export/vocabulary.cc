#include "runtime/interchange/export/vocabulary.h"

#include <algorithm>
#include <unordered_map>

#include "core/error.h"
#include "runtime/model/tokenizer_files.h"

namespace ingot::exporting {
namespace {

using Kind = Vocabulary::Kind;

std::vector<Vocabulary::Token> tokens_by_id(const runtime::TokenizerSpec& spec, int64_t rows) {
  std::vector<Vocabulary::Token> tokens(rows);
  const auto place = [&](int32_t id, const std::string& text, Kind kind) {
    if (id >= std::ssize(tokens)) tokens.resize(id + 1);
    tokens[id] = {text, kind};
  };
  for (const auto& [text, id] : spec.vocabulary) place(id, text, Kind::kLearned);
  const std::unordered_map<std::string_view, int32_t> ids(spec.vocabulary.begin(),
                                                          spec.vocabulary.end());
  const auto find = [&](std::string_view text) {
    return ids.contains(text) ? std::optional(ids.at(text)) : std::nullopt;
  };
  for (const runtime::AddedToken& token :
       runtime::number_added_tokens(spec, static_cast<int32_t>(ids.size()), find))
    place(token.id, token.content, token.special ? Kind::kSpecial : Kind::kAdded);
  return tokens;
}

std::map<std::string, std::string> special_tokens_of(runtime::ModelInfo info) {
  if (info.special_tokens.empty()) {
    runtime::derive_special_tokens(
        runtime::Tokenizer::from_json(info.tokenizer_json, info.tokenizer_tables), info);
  }
  return info.special_tokens;
}

}  // namespace

Vocabulary::Vocabulary(const runtime::ModelInfo& info)
    : tokenizer(with_subject("tokenizer.json",
                             [&] { return runtime::parse_tokenizer_json(info.tokenizer_json); })),
      rows(info.spec.vocabulary),
      tokens(tokens_by_id(tokenizer, rows)),
      special_tokens(special_tokens_of(info)) {}

std::optional<int32_t> Vocabulary::id_of(const std::string& role) const {
  const auto named = special_tokens.find(role);
  if (named == special_tokens.end() || named->second.empty()) return std::nullopt;
  const int64_t id = std::ranges::find(tokens, named->second, &Token::text) - tokens.begin();
  return has_row(id) ? std::optional(static_cast<int32_t>(id)) : std::nullopt;
}

}  // namespace ingot::exporting
