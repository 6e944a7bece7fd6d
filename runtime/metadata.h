#pragma once

#include "core/io/json.h"
#include "runtime/model.h"

namespace ingot::runtime {

// An object of facts about a model, with the keys that ingot_model_metadata() lists. It reads no
// weights.
Json metadata_of(const Model& model);

}  // namespace ingot::runtime
