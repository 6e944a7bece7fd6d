#pragma once

// A model's parameters under llama.cpp's names, and in its layouts.

#include <vector>

#include "runtime/model/model_data.h"
#include "tools/export/differences.h"
#include "tools/export/gguf_file.h"

namespace ingot::exporting {

// Reads no more of the weights than it must to refuse them. `model` outlives the result.
std::vector<GgufTensor> gguf_tensors(const runtime::ModelData& model, Notes& notes);

}  // namespace ingot::exporting
