#pragma once

// A tokenizer's tokens by id, and which of them have a role.

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "runtime/model/model_data.h"
#include "runtime/text/tokenizer_spec.h"

namespace ingot::exporting {

struct Vocabulary {
  enum class Kind : uint8_t { kUnused, kLearned, kAdded, kSpecial };
  struct Token {
    std::string text;  // As tokenizer.json spells it.
    Kind kind = Kind::kUnused;
  };

  // `info` has a tokenizer.
  explicit Vocabulary(const runtime::ModelInfo& info);

  // The id of the token that has this role, such as "eos_token", if the embedding has a row for it.
  std::optional<int32_t> id_of(const std::string& role) const;
  bool has_row(int64_t id) const { return id >= 0 && id < rows; }

  runtime::TokenizerSpec tokenizer;
  int64_t rows;               // Of the embedding.
  std::vector<Token> tokens;  // At least one for each row.
  // ModelInfo::special_tokens, derived if the model names none.
  std::map<std::string, std::string> special_tokens;
};

}  // namespace ingot::exporting
