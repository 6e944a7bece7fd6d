#pragma once

#include <span>

#include "core/backend.h"
#include "runtime/cpu/isa.h"

namespace ingot::cpu {

// The product and bias of layers with packed weights of any format, summed in f32. Weights are
// decoded in registers for few rows, and into a small panel for many; no float copy is kept.
void dequantizing_linear(Isa isa, ThreadPool& threads, const Tensor& input,
                         std::span<const Projection> projections);

}  // namespace ingot::cpu
