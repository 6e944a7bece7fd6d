#pragma once

// From a user's file to tokens, a part at a time. A failure names the file and the line.

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>

#include "core/progress.h"
#include "runtime/text/chat_format.h"
#include "runtime/text/tokenizer.h"

namespace ingot::qat {

// What the model's tokens are like.
struct DataEncoding {
  runtime::Tokenizer tokenizer;
  int64_t vocabulary;                // The model's, which may be smaller than the tokenizer's.
  std::optional<int32_t> end_token;  // Follows each `text` and each `completion`.
  std::string chat_format;           // Empty for the one that the tokenizer fits.
};

// Consecutive parts of the text's tokens.
void read_plain_text(const std::filesystem::path& path, const DataEncoding& encoding,
                     const std::function<void(std::span<const int32_t>)>& visit,
                     const Progress& progress);

// Each JSONL record that has something to learn. Its first token, which nothing predicts, is never
// an answer; in a `text`, all others are. Returns the chat format's name, if a record needed one.
std::string read_records(const std::filesystem::path& path, const DataEncoding& encoding,
                         const std::function<void(const runtime::ChatTokens&)>& visit,
                         const Progress& progress);

}  // namespace ingot::qat
