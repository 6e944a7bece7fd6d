#pragma once

#include <filesystem>
#include <vector>

#include "core/io/json.h"
#include "runtime/model/model_data.h"

namespace ingot::runtime {

// Reads a float model's folder as transformers saves it: config.json, single or sharded safetensors
// and, if they are there, generation_config.json, the tokenizer and the chat template. Weights keep
// their type and stay mapped.
ModelData read_hugging_face_folder(const std::filesystem::path& folder);

// The steps of that, for readers of other checkpoints.

// Refuses, by name, a model type or a value that Ingot lacks. It ignores quantization_config.
ModelSpec spec_of_config(const Json& config);
// The file itself, or else the shards that FILE.index.json names, or else none.
std::vector<std::filesystem::path> whole_or_shards(const std::filesystem::path& file);
// A tied checkpoint may store the matrix under either name, or under both. If the two differ,
// transformers leaves them untied, and so does this.
void settle_tie(ModelData& model);

}  // namespace ingot::runtime
