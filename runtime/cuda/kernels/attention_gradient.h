#pragma once

// The gradient of causal attention, with bf16 factors and f32 sums. Scores are computed again tile
// by tile, and never stored. One warp owns each output, so results are the same on every run.

#include "runtime/cuda/kernels/attention.h"

namespace ingot::cuda {

// The rows of a block's outputs. grid.x covers the longest sequence for each piece of a head, and
// grid.z is the sequences.
inline constexpr int kGradientRows = 64;

struct AttentionGradient {
  int heads;
  int kv_heads;
  int head_size;
  int window;                 // How many positions a query sees at most.
  const int32_t* first_rows;  // Of each sequence, and then the number of all rows.
  // bf16.
  const uint16_t* queries;
  const uint16_t* keys;
  const uint16_t* values;
  const uint16_t* output_gradient;
  // [rows, heads, 2], from the first kernel to the second: the log of a query's total weight, and
  // the weighted mean of its weights' gradients.
  float* statistics;
  float* query_gradient;
  float* key_gradient;
  float* value_gradient;
};

// Both take attention_gradient_shared_bytes(). grid.y is the heads, and then the key heads.
Kernel<AttentionGradient> query_gradient_kernel(int head_size);
Kernel<AttentionGradient> key_value_gradient_kernel(int head_size);
int attention_gradient_shared_bytes(int head_size);

}  // namespace ingot::cuda
