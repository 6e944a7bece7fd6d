#pragma once

// A tokenizer's tokens by id, and which of them begin and end a text.

#include <cstdint>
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

  runtime::TokenizerSpec tokenizer;
  std::vector<Token> tokens;  // At least one for each row of the embedding.
  std::optional<int32_t> start;
  std::vector<int32_t> stops;  // The first is the one that ends a turn of a chat.
};

}  // namespace ingot::exporting
