#pragma once

// What transformers reads beside a tokenizer.json: tokenizer_config.json, special_tokens_map.json,
// added_tokens.json and the chat templates.

#include <filesystem>
#include <string_view>

#include "core/io/json.h"
#include "runtime/model/model_data.h"
#include "runtime/text/tokenizer.h"

namespace ingot::runtime {

// Each is an empty object if the folder lacks that file.
struct TokenizerSettings {
  Json config;
  Json special_tokens_map;
  Json added_tokens;
};

// Whether every tokenizer of transformers has this role, as it has "eos_token".
bool is_usual_role(std::string_view role);

// Sets info.special_tokens, and puts the tokens that the settings add or change into
// info.tokenizer_json, with the ids that AutoTokenizer gives them. If there are none, that keeps
// its bytes, unless it is of version 2.0, which becomes 1.0. Messages name the files as lying
// beside `tokenizer_json`.
void apply_tokenizer_settings(const TokenizerSettings& settings, ModelInfo& info,
                              const std::filesystem::path& tokenizer_json = "tokenizer.json");

// The folder's tokenizer.json, or an empty path if it has none.
std::filesystem::path tokenizer_in(const std::filesystem::path& folder);

// Reads a tokenizer.json, and the settings and templates in `folder`. What is not there stays as it
// is: with an empty `tokenizer_json`, the settings apply to any tokenizer that `info` has.
void read_tokenizer_files(const std::filesystem::path& folder,
                          const std::filesystem::path& tokenizer_json, ModelInfo& info);

// For a model that names no special tokens: its start token becomes bos_token and a stop token
// eos_token, each if the tokenizer has it as a special token.
void derive_special_tokens(const Tokenizer& tokenizer, ModelInfo& info);

}  // namespace ingot::runtime
