#pragma once

// Grids as recipes spell them, which is how to_string(QuantSpec) prints them. "none" gives no grid.

#include <optional>
#include <string_view>

#include "core/quant/scheme.h"

namespace ingot::ptq {

std::optional<QuantSpec> weight_grid_named(std::string_view name);
std::optional<QuantSpec> activation_grid_named(std::string_view name);
DType kv_type_named(std::string_view name);

}  // namespace ingot::ptq
