#pragma once

#include <filesystem>

#include "core/tensor.h"

namespace ingot::importing {

// All the tensors of one file, or of the checkpoint in a folder. Shards are gathered, and Meta's
// tensor-parallel slices are joined; for those, `width` is the model's.
TensorMap read_weight_files(const std::filesystem::path& path, int64_t width);

}  // namespace ingot::importing
