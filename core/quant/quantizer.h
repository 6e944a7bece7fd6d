#pragma once

// The one place where values become codes. Training, post-training methods and the runtime's
// activations all come through here.

#include <cstdint>

#include "core/quant/scheme.h"

namespace ingot {

// A code stands for (code - zero_point) * scale.
struct Grid {
  float scale = 0;
  int32_t zero_point = 0;
};

// Fits a grid to each group of a row and rounds the values to it. `codes` has `columns` entries,
// and `grids` has spec.groups(columns). A group that holds a NaN or an infinity gets a scale that
// is not finite.
//
// Codes come from the f32 scale, and the scale that is returned is then rounded to
// spec.scale_type. That is the order of llama.cpp and of torchao.
void quantize_row(const QuantSpec& spec, const float* values, int64_t columns, int8_t* codes,
                  Grid* grids);

void dequantize_row(const QuantSpec& spec, const int8_t* codes, const Grid* grids, int64_t columns,
                    float* values);

// Replaces each value with the one that its code stands for. `result` may be `values`.
void fake_quantize_row(const QuantSpec& spec, const float* values, int64_t columns, float* result);

}  // namespace ingot
