#pragma once

// What the verbs share in reading data and conversations.

#include <string>

#include "ptq/data/dataset.h"
#include "runtime/model.h"
#include "runtime/text/chat_format.h"
#include "tools/cli/commands.h"

namespace ingot::cli {

// With the template's clock at the present.
ptq::DataEncoding encoding_for(const runtime::Model& model, const TemplateFlags& flags);

// Shows its progress, and then says on standard error what the file holds.
ptq::Dataset read_dataset(const std::string& path, const ptq::DataEncoding& encoding,
                          const ptq::Dataset::Options& options);

runtime::ChatFormat chat_format_for(const runtime::Tokenizer& tokenizer,
                                    const TemplateFlags& flags);

// The prompt for the answer to the conversation in a file of --messages.
runtime::ChatPrompt read_chat_prompt(const std::string& path, const runtime::ChatFormat& format,
                                     int64_t most_tokens = INT64_MAX);

}  // namespace ingot::cli
