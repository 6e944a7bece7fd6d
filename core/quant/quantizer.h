#pragma once

// The one place where values become codes. Training, post-training methods and the runtime's
// activations all come through here.

#include <cstdint>
#include <span>

#include "core/quant/scheme.h"

namespace ingot {

// A code stands for (code - zero_point) * scale + offset.
struct Grid {
  float scale = 0;
  int32_t zero_point = 0;
  float offset = 0;
};

// Fits a grid to each group of a row and rounds the values to it. `codes` has `columns` entries,
// and `grids` has spec.groups(columns). A grid for the whole tensor is spec.tensor_scale; any other
// gets a scale that is not finite if its group holds a NaN or an infinity.
//
// Codes come from the f32 scale, and an f16 scale is rounded afterwards, as llama.cpp does it.
void quantize_row(const QuantSpec& spec, const float* values, int64_t columns, int8_t* codes,
                  Grid* grids);

void dequantize_row(const QuantSpec& spec, const int8_t* codes, const Grid* grids, int64_t columns,
                    float* values);

// Replaces each value with the one that its code stands for. `result` may be `values`.
void fake_quantize_row(const QuantSpec& spec, const float* values, int64_t columns, float* result);

// The steps of quantize_row, for methods that choose grids or values in their own way.

// The extremes that the scale rule reads. Unless the grid has an offset, they are widened to hold
// 0.
struct Range {
  float lowest;
  float highest;
  float extreme;  // The first value of largest magnitude; NaN if there is one.

  Range scaled(float factor) const { return {lowest * factor, highest * factor, extreme * factor}; }
};

Range range_of(const QuantSpec& spec, const float* values, int64_t count);
// Not finite if any value is not.
float largest_magnitude(std::span<const float> values);
// The grid as it will be stored.
Grid grid_for(const QuantSpec& spec, const Range& range);
void encode(const QuantSpec& spec, const Grid& grid, const float* values, int64_t count,
            int8_t* codes);
void decode(const QuantSpec& spec, const Grid& grid, const int8_t* codes, int64_t count,
            float* values);

}  // namespace ingot
