#pragma once

// A multimodal checkpoint wraps a language model, and Ingot reads that part alone.

#include <string_view>

#include "core/io/json.h"
#include "core/tensor.h"

namespace ingot::runtime {

bool is_multimodal(const Json& config);
// The language model's config.json. Any other than a wrapper's comes back as it is.
Json text_config_of(const Json& config);

// Whether a tensor or a layer belongs to the parts that read images, or that draft further tokens.
bool is_of_other_tower(std::string_view name);
// Drops those, and takes the wrapper's prefix from the rest.
TensorMap text_tensors_of(TensorMap tensors);

}  // namespace ingot::runtime
