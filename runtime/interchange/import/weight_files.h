#pragma once

#include <filesystem>
#include <optional>

#include "core/tensor.h"

namespace ingot::importing {

// A checkpoint is a folder, or a file in one.
std::filesystem::path folder_of(const std::filesystem::path& checkpoint);

// Whether the folder has weights under one of the names that transformers or Mistral give them.
bool has_model_weights(const std::filesystem::path& folder);

// The checkpoint itself if it is a GGUF file, or the one GGUF model of a folder that has no other
// weights.
std::optional<std::filesystem::path> gguf_file_of(const std::filesystem::path& checkpoint);

// All the tensors of one file, or of the checkpoint in a folder. Shards are gathered, and Meta's
// tensor-parallel slices are joined; for those, `width` is the model's.
TensorMap read_weight_files(const std::filesystem::path& path, int64_t width);

}  // namespace ingot::importing
