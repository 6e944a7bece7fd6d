// Tells one model from another, for what belongs to a model without holding it: checkpoints,
// starts, statistics and saved conversations.

#pragma once

#include <cstdint>
#include <string>

#include "runtime/model/model_data.h"

namespace ingot::runtime {

// A hash of all that decides the logits: the spec, the cache's types, the grids, and every byte of
// every parameter. It does not depend on the kind of file that held them. It verifies the model.
uint64_t identity_of(const ModelData& model);

// As manifests and people have it: 16 hexadecimal digits.
std::string identity_text(uint64_t identity);

// Whether a checkpoint or statistics that stored this number belong to the model. Those of format
// version 1 stored a hash that leaves out the spec and the scales.
bool is_stored_identity_of(uint64_t stored, const ModelData& model);

}  // namespace ingot::runtime
