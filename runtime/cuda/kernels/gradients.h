#pragma once

// The gradients of the operations around the products. Every sum has one order.

#include <cstdint>

#include "core/activation.h"
#include "runtime/cuda/kernels/kernel.h"

namespace ingot::cuda {

// Elementwise. `factor` and its gradient may be null.
struct ActivationGradient {
  SigmoidArgument sigmoid;
  const float* input;
  const float* factor;
  const float* output_gradient;
  float* input_gradient;
  float* factor_gradient;
  int64_t count;
};
Kernel<ActivationGradient> activation_gradient_kernel();

// A block of row_threads() for each row.
struct NormGradient {
  bool centres;
  float epsilon;
  int columns;
  const float* gain;
  const float* input;
  const float* output_gradient;
  float* input_gradient;
  float* statistics;  // Written: each row's mean, and what it was then multiplied by.
};
Kernel<NormGradient> norm_gradient_kernel();

// With a norm's input and statistics, each value is first multiplied by the normalized input. A
// block of kColumnThreads takes kSummedColumns.
inline constexpr int kColumnThreads = 1024;
inline constexpr int kSummedColumns = 16;
struct SumColumns {
  const float* values;
  int rows;
  int columns;
  const float* norm_input;
  const float* statistics;
  float* sums;
};
Kernel<SumColumns> sum_columns_kernel();

// Block x adds the rows order[starts[x]] to order[starts[x + 1] - 1], which share an id, to the
// table's row of that id. It is elementwise along grid.y.
struct AddToRows {
  const float* values;
  int columns;
  const int32_t* ids;
  const int32_t* order;
  const int32_t* starts;
  float* table;
};
Kernel<AddToRows> add_to_rows_kernel();

// Block x multiplies row x by its factor. It is elementwise along grid.y.
struct ScaleRows {
  const float* factors;
  const float* input;
  int columns;
  float* output;
};
Kernel<ScaleRows> scale_rows_kernel();

}  // namespace ingot::cuda
