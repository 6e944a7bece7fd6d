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
  // With scales of two levels: the super-group's units, of which those two are exact multiples.
  float scale_unit = 0;
  float offset_unit = 0;
};

// Fits a grid to each group of a row and rounds the values to it. `codes` has `columns` entries,
// and `grids` has spec.groups(columns). A grid for the whole tensor is spec.tensor_scale; any other
// gets a scale that is not finite if its group holds a NaN or an infinity.
//
// Codes come from the f32 scale, and an f16 scale is rounded afterwards, as llama.cpp does it.
// Scales of two levels are rounded first.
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
// The grid as it will be stored. One of two levels must still go through one of the next two.
Grid grid_for(const QuantSpec& spec, const Range& range);
// Fits units to each super-group among a row's grids, and rounds the grids to multiples of them.
// With one level it changes nothing.
void round_to_units(const QuantSpec& spec, std::span<Grid> grids);
// The nearest grid that has the units of `neighbour`.
Grid on_units_of(const QuantSpec& spec, const Grid& neighbour, Grid grid);
void encode(const QuantSpec& spec, const Grid& grid, const float* values, int64_t count,
            int8_t* codes);
void decode(const QuantSpec& spec, const Grid& grid, const int8_t* codes, int64_t count,
            float* values);

}  // namespace ingot
