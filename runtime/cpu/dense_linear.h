#pragma once

#include <span>

#include "core/backend.h"
#include "runtime/cpu/isa.h"

namespace ingot::cpu {

// Backend::linear for f32, bf16 and f16 weights, read where they lie and multiplied in f32. It
// serves few rows, where repacking them for oneDNN would cost more than the product, and the types
// for which this machine's oneDNN has no kernel.
void dense_linear(Isa isa, ThreadPool& threads, const Tensor& input,
                  std::span<const Projection> projections);

}  // namespace ingot::cpu
