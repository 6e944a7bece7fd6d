#pragma once

// The light operations of Backend, on one row or one range. The caller threads them.

#include <cstdint>

#include "core/backend.h"
#include "runtime/cpu/isa.h"

namespace ingot::cpu {

struct RowKernels {
  void (*norm)(const NormWeights& weights, const float* input, int64_t width, float* output);
  void (*rotate)(const float* rotations, int64_t half, int64_t head_size, float* heads,
                 int64_t width);
  // `factor` may be null.
  void (*activate)(Activation activation, const float* input, const float* factor, int64_t count,
                   float* output);
  void (*add)(const float* left, const float* right, int64_t count, float* output);
  void (*soft_cap)(float limit, float* values, int64_t count);
};

RowKernels row_kernels(Isa isa);

}  // namespace ingot::cpu
