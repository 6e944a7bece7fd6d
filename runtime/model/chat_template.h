#pragma once

#include <filesystem>

#include "core/io/json.h"
#include "runtime/model/model_data.h"

namespace ingot::runtime {

// Replaces the model's templates with those of a Hugging Face folder, if it has any. As in
// transformers, they are chat_template.jinja and the files in additional_chat_templates, or else
// those in `tokenizer_config`, which is the folder's tokenizer_config.json.
void read_chat_templates(const std::filesystem::path& folder, const Json& tokenizer_config,
                         ModelInfo& info);

}  // namespace ingot::runtime
