#pragma once

#include <span>

#include "core/backend.h"
#include "runtime/cpu/block_rounding.h"
#include "runtime/cpu/fusion.h"
#include "runtime/cpu/integer_kernel.h"

namespace ingot::cpu {

struct IntegerKernels {
  BlockRounding round;
  IntegerKernel multiply_plain;  // For symmetric int4 and int8 with float scales.
  IntegerKernel multiply_any;
};

IntegerKernels integer_kernels(Isa isa);

// The product and bias of layers that multiply integers, and that have the same input grid:
// quantizes the input once, and threads the kernel.
void integer_linear(const IntegerKernels& kernels, ThreadPool& threads, const Tensor& input,
                    std::span<const Projection> projections, const Fusion& fusion = {});

// Whether each output of such a layer is a single int8 sum, which oneDNN could compute.
bool has_one_sum(const LinearWeights& layer);

// The same bits as integer_linear, for layers that have one sum, where oneDNN's sums are exact.
void integer_linear_by_onednn(ThreadPool& threads, const Tensor& input,
                              std::span<const Projection> projections);

}  // namespace ingot::cpu
