#pragma once

// Gives an export's layers the form that the family's checkpoints have: the inverse of
// runtime::split_stored_layers().

#include <string>
#include <utility>
#include <vector>

#include "core/io/json.h"
#include "core/io/safetensors.h"
#include "runtime/model/model_data.h"

namespace ingot::exporting {

// The layers that multiply, in order, each with its entry of config_groups, or with null for float.
using LayerSchemes = std::vector<std::pair<std::string, Json>>;

// Both arguments have Ingot's names before, and the checkpoint's after. It fails if layers that the
// family stacks cannot share a scheme.
void put_in_stored_form(const runtime::ModelData& model, StreamedTensors& tensors,
                        LayerSchemes& schemes);

}  // namespace ingot::exporting
