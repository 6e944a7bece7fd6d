#pragma once

// How a grid is spelled in a file's manifest.

#include "core/io/json.h"
#include "core/quant/scheme.h"

namespace ingot {

Json json_of(const QuantSpec& spec);
QuantSpec quant_spec_from(const Json& json);
DType dtype_from(const Json& json);

}  // namespace ingot
