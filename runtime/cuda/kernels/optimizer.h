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
  const float* rates;  // GroupRates::factors, or null.
  int columns;
  int group_length;
};
Kernel<AdamWStep> adamw_kernel();

// Adds up the squares of a matrix in tiles of kSquaredRows by kElementThreads. Blocks are
// [tiles down, tiles across], and each writes its own partial sums.
inline constexpr int kSquaredRows = 64;
struct SquaresByMargin {
  const void* values;
  DType type;  // f32 or bf16.
  int rows;
  int columns;
  float* of_rows;     // [tiles across, rows]
  float* of_columns;  // [tiles down, columns]
};
Kernel<SquaresByMargin> squares_by_margin_kernel();

// Blocks are [rows, pieces of kElementThreads columns].
struct LeanStep {
  LeanUpdate update;
  const uint16_t* gradient;  // bf16
  const float* of_rows;
  const float* of_columns;
  int8_t* mean;
  float* value;
  const float* rates;  // GroupRates::factors, or null.
  int columns;
  int group_length;
};
Kernel<LeanStep> lean_step_kernel();

// The bits of ingot::merge_adapters. Blocks are [rows, pieces of kElementThreads columns].
struct MergeAdapters {
  const float* base;
  const float* up;
  const float* down;
  int rank;
  int columns;
  float* merged;
};
Kernel<MergeAdapters> merge_adapters_kernel();

}  // namespace ingot::cuda
