#pragma once

#include <span>

#include "core/backend.h"
#include "runtime/cpu/block_rounding.h"
#include "runtime/cpu/fusion.h"
#include "runtime/cpu/integer_kernel.h"

namespace ingot::cpu {

struct IntegerKernels {
  BlockRounding round;
  IntegerKernel multiply;
  // If not null, it is faster for many tokens, and takes them in bands of that many.
  IntegerKernel multiply_bands = nullptr;
  int64_t band = 1;
  int64_t streams = 1;  // The most that `multiply` is given: 1 or 2.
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
