#pragma once

#include <cstdint>

#include "core/autograd/adamw_update.h"
#include "runtime/cuda/kernels/kernel.h"

namespace ingot::cuda {

// Any number of blocks of kElementThreads, each of which writes one partial sum.
struct SumSquares {
  const float* values;
  int64_t count;
  double* partials;
};
Kernel<SumSquares> sum_squares_kernel();

// Elementwise.
struct AdamWStep {
  AdamWUpdate update;
  const float* gradient;
  float* mean;
  float* mean_square;
  float* value;
  int64_t count;
};
Kernel<AdamWStep> adamw_kernel();

}  // namespace ingot::cuda
