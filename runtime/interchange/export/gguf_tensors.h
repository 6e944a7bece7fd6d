#pragma once

// A model's parameters under llama.cpp's names, and in its layouts.

#include <vector>

#include "runtime/interchange/export/differences.h"
#include "runtime/interchange/export/gguf_file.h"
#include "runtime/model/model_data.h"

namespace ingot::exporting {

// Reads no more of the weights than it must to refuse them. `model` outlives the result.
std::vector<GgufTensor> gguf_tensors(const runtime::ModelData& model, Notes& notes);

}  // namespace ingot::exporting
