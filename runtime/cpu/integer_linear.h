#pragma once

#include <span>

#include "core/backend.h"
#include "runtime/cpu/integer_kernel.h"

namespace ingot::cpu {

// Whether two layers with packed weights can use the same quantized input.
bool share_input(const LinearWeights& first, const LinearWeights& second);

// Backend::linear for layers that all share their input: quantizes it, and threads the kernel.
void integer_linear(IntegerKernel kernel, ThreadPool& threads, const Tensor& input,
                    std::span<const Projection> projections);

}  // namespace ingot::cpu
