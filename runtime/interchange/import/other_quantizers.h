#pragma once

// Recognizes the models of quantizers whose files Ingot does not read, so as to refuse them by
// name.

#include <string>

#include "core/io/json.h"
#include "core/tensor.h"

namespace ingot::importing {

// The one that a config.json without a WordFormat names, such as "bitsandbytes". Empty for none,
// and for compressed-tensors.
std::string other_quantizer_in(const Json& config);

bool has_packed_weights(const TensorMap& tensors);

// The one that made these tensors, or an empty string. A model that was saved in float again often
// keeps its quantization_config, so `configured` counts only if some weight is not float.
std::string other_quantizer_of(const TensorMap& tensors, const std::string& configured);

[[noreturn]] void refuse_quantizer(const std::string& name);

}  // namespace ingot::importing
