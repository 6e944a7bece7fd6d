#pragma once

// Backend::linear: the choice of a kernel, and the steps before and after the product.

#include <span>
#include <string>

#include "core/backend.h"
#include "runtime/cpu/fusion.h"
#include "runtime/cpu/isa.h"

namespace ingot::cpu {

void linear(Isa isa, ThreadPool& threads, const Tensor& input,
            std::span<const Projection> projections);

// The same, with the steps around it. Returns false, and does nothing, unless one run of our
// integer kernel serves all the layers.
bool fused_linear(Isa isa, ThreadPool& threads, const Tensor& input,
                  std::span<const Projection> projections, const Fusion& fusion);

std::string linear_kernel_name(Isa isa, ThreadPool& threads, const LinearWeights& layer,
                               int64_t rows);

}  // namespace ingot::cpu
