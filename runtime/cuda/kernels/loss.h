#pragma once

#include <cstdint>

#include "runtime/cuda/kernels/kernel.h"

namespace ingot::cuda {

inline constexpr int kLossThreads = 1024;

// A row's loss and its gradient, with a block for each row: cross-entropy if there are targets, and
// otherwise KL from the reference. A negative target counts for nothing.
struct Loss {
  const float* logits;
  int classes;
  const int32_t* targets;
  const float* reference;
  float* losses;
  float* gradient;  // May be null.
  float gradient_scale;
};
Kernel<Loss> loss_kernel();

}  // namespace ingot::cuda
