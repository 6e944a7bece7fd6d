#pragma once

#include "runtime/model/model_data.h"

namespace ingot::exporting {

// vLLM joins query, key and value into one matrix, and gate and up into another. This fails with
// kUnsupported, naming the layer, if it could not load them so, or would compute something else.
void check_for_vllm(const runtime::ModelData& model);

}  // namespace ingot::exporting
