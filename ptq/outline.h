#pragma once

// What a plan makes of a model, apart from the values of its matrices.

#include "ptq/plan.h"
#include "runtime/model/model_data.h"

namespace ingot::ptq {

// Under a size, the tokenizer takes as few bytes as it can.
runtime::ModelInfo planned_info(const runtime::ModelInfo& original, const Plan& plan);

// A model with the result's tensors and a manifest that is at least as long, but for its origin.
// The packed matrices are unwritten, and so take no memory: it is only good for measuring a file.
runtime::ModelData outline_of(const runtime::ModelData& model, const Plan& plan,
                              bool widens_floats);

}  // namespace ingot::ptq
