#pragma once

// What several verbs read, beside models and data.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "runtime/model.h"
#include "runtime/text/chat_format.h"
#include "tools/cli/commands.h"

namespace ingot::cli {

// Fails unless the file holds at least `minimum` ids, all in the vocabulary.
std::vector<int32_t> read_token_ids(const runtime::Model& model, const std::string& path,
                                    int64_t minimum);

// Says so on standard error if --dtype was given, and no model has a use for it.
void note_unused_dtype(const std::optional<DType>& dtype, bool any_float_model);

runtime::ChatFormat chat_format_for(const runtime::Tokenizer& tokenizer,
                                    const ptq::TemplateChoice& flags);

// The prompt for the answer to the conversation in a file of --messages.
runtime::ChatPrompt read_chat_prompt(const std::string& path, const runtime::ChatFormat& format,
                                     int64_t most_tokens = INT64_MAX);

}  // namespace ingot::cli
