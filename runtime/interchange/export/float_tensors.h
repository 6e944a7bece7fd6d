#pragma once

// Parameters as plain floats, in transformers' layouts. A float one keeps its type, and a packed
// one becomes the f32 values that its codes stand for.

#include "core/io/safetensors.h"
#include "runtime/model/model_data.h"

namespace ingot::exporting {

// `weight` outlives the result.
StreamedTensor float_tensor(const Weight& weight);

// All of a GPT-2's, under its own names. `model` outlives the result.
StreamedTensors gpt2_tensors(const runtime::ModelData& model);

}  // namespace ingot::exporting
