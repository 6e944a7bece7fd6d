#pragma once

// What a Hugging Face folder says about an encoder, beside its config.json.

#include <filesystem>

#include "core/tensor.h"
#include "runtime/model/spec.h"

namespace ingot::runtime {

// Reads sentence-transformers' files, and the tokenizer's longest text. A decoder becomes an
// encoder if its modules.json pools, and otherwise stays as it is.
void read_encoder_files(const std::filesystem::path& folder, ModelSpec& spec);

// For an encoder's tensors, after Family::rename(): drops the heads that the spec has no use for,
// and adds the dense layers of the folder's modules.
void settle_encoder_tensors(const std::filesystem::path& folder, const ModelSpec& spec,
                            TensorMap& tensors);

}  // namespace ingot::runtime
