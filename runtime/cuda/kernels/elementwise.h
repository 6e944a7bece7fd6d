#pragma once

// Kernels in which each thread takes four consecutive elements. An output may be an input.

#include <cstdint>

#include "core/dtype.h"
#include "runtime/cuda/kernels/kernel.h"

namespace ingot::cuda {

inline constexpr int kElementThreads = 256;
inline constexpr int kElementsPerBlock = 4 * kElementThreads;

// Between float types.
struct Convert {
  const void* source;
  DType source_type;
  void* target;
  DType target_type;
  int64_t count;
};
Kernel<Convert> convert_kernel();

// output = left * left_factor + right * right_factor. `right` repeats every `period` elements; with
// a period of 0 there is none.
struct Combine {
  const float* left;
  float left_factor;
  const float* right;
  float right_factor;
  int64_t period;
  float* output;
  int64_t count;
};
Kernel<Combine> combine_kernel();

// As Backend::soft_cap.
struct SoftCap {
  float limit;
  float* values;
  int64_t count;
};
Kernel<SoftCap> soft_cap_kernel();

// In place, with a block for each row. A direction of -1 undoes it.
struct Rotate {
  const float* rotations;
  int rotated_size;
  int head_size;
  float direction;
  float* heads;
  int columns;
};
Kernel<Rotate> rotate_kernel();

}  // namespace ingot::cuda
