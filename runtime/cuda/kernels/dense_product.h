#pragma once

// Products with float weights, in f32 and in one order for any number of tokens.

#include "core/dtype.h"
#include "runtime/cuda/kernels/kernel.h"

namespace ingot::cuda {

// A warp takes one row of the weight. A block takes kDenseRows by kDenseTokens. Blocks with the
// same rows are neighbours in grid.x, so that they find them in L2.
inline constexpr int kDenseRows = 4;
inline constexpr int kDenseTokens = 4;

struct DenseProduct {
  const void* weight;
  DType weight_type;
  int rows;
  int columns;
  const float* inputs;
  int tokens;
  float* output;
};
Kernel<DenseProduct> dense_product_kernel();

}  // namespace ingot::cuda
