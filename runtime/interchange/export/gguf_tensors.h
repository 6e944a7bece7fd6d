#pragma once

// A model's parameters under llama.cpp's names, and in its layouts.

#include <vector>

#include "runtime/interchange/export/differences.h"
#include "runtime/interchange/export/gguf_file.h"
#include "runtime/model/model_data.h"

namespace ingot::exporting {

// Reads no values. `model` outlives the result.
std::vector<GgufTensor> gguf_tensors(const runtime::ModelData& model, Notes& notes);

// For a model that gguf_tensors() takes: fails if a type cannot hold its scales, and notes the
// codes that change. Reads no more of the weights than that needs.
void check_gguf_values(const runtime::ModelData& model, Notes& notes);

}  // namespace ingot::exporting
