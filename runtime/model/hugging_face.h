#pragma once

#include <filesystem>

#include "runtime/model/model_data.h"

namespace ingot::runtime {

// Reads a config.json. It refuses, by name, a model type or a value that Ingot lacks.
ModelSpec read_hugging_face_config(const std::filesystem::path& config_json);

// Reads a folder as transformers saves it: config.json, single or sharded safetensors and, if they
// are there, generation_config.json and tokenizer.json. Weights keep their type and stay mapped.
ModelData read_hugging_face_folder(const std::filesystem::path& folder);

}  // namespace ingot::runtime
