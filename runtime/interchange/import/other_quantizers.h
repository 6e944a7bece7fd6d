#pragma once

// Recognizes the models of quantizers whose files Ingot does not read, so as to refuse them by
// name.

#include <string>

#include "core/io/json.h"
#include "core/tensor.h"

namespace ingot::importing {

// The one that a config.json names, such as "GPTQ". Empty for none, and for compressed-tensors.
std::string other_quantizer_in(const Json& config);

// The one that made these tensors, or an empty string. A model that was saved in float again often
// keeps its quantization_config, so `configured` counts only if some weight is not float.
std::string other_quantizer_of(const TensorMap& tensors, const std::string& configured);

[[noreturn]] void refuse_quantizer(const std::string& name);

}  // namespace ingot::importing
