#pragma once

// The small files of a Hugging Face folder.

#include <map>
#include <string>

#include "core/io/json.h"
#include "runtime/model/model_data.h"

namespace ingot::exporting {

// config.json, but for its quantization_config. `dtype` is the one that the model should load in.
Json hugging_face_config(const runtime::ModelInfo& info, DType dtype);

// The contents of the files for generation, the tokenizer and the chat template, by name.
std::map<std::string, std::string> hugging_face_text_files(const runtime::ModelInfo& info);

}  // namespace ingot::exporting
