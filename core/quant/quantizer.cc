#include "core/quant/quantizer.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <vector>

#include "core/arithmetic.h"

namespace ingot {
namespace {

constexpr uint32_t kSignBit = 0x80000000;

// The extremes of a group, widened to hold zero.
struct Range {
  float lowest;
  float highest;
  float magnitude;
};

// Compares bit patterns: integer maxima vectorize where float ones do not, and NaN wins them.
Range range_of(const float* values, int64_t count) {
  int32_t positive = 0;
  uint32_t negative = kSignBit;
  for (int64_t i = 0; i < count; ++i) {
    positive = std::max(positive, std::bit_cast<int32_t>(values[i]));
    negative = std::max(negative, std::bit_cast<uint32_t>(values[i]));
  }
  return {std::bit_cast<float>(negative), std::bit_cast<float>(positive),
          std::bit_cast<float>(std::max<uint32_t>(positive, negative & ~kSignBit))};
}

float signed_extreme(const float* values, int64_t count, const Range& range) {
  if (range.highest != -range.lowest) {
    return range.highest > -range.lowest ? range.magnitude : -range.magnitude;
  }
  return *std::find_if(values, values + count,
                       [&](float value) { return std::abs(value) == range.magnitude; });
}

// Written so that NaN becomes `low`, which makes the conversion to an integer defined.
float clamp(float value, float low, float high) {
  const float raised = value > low ? value : low;
  return raised < high ? raised : high;
}

// For magnitudes under 2^22: the sum has no fraction bits, so the addition itself rounds.
float round_half_even(float value) { return (value + 0x1.8p23f) - 0x1.8p23f; }

Grid fit_grid(const QuantSpec& spec, const float* values, int64_t count) {
  const Range range = range_of(values, count);
  const auto low = static_cast<float>(lowest_code(spec.format));
  const auto high = static_cast<float>(highest_code(spec.format));
  using Limits = std::numeric_limits<float>;
  switch (spec.rule) {
    case ScaleRule::kSignedExtreme:
      return {signed_extreme(values, count, range) / low};
    case ScaleRule::kAbsMax:
      return {range.magnitude / high};
    case ScaleRule::kHalfRange:
      return {std::max(range.magnitude / ((high - low) / 2), Limits::min())};
    case ScaleRule::kMinMax:
      break;
  }
  const float scale = std::max((range.highest - range.lowest) / (high - low), Limits::epsilon());
  return {scale,
          static_cast<int32_t>(clamp(low - round_half_even(range.lowest / scale), low, high))};
}

template <Rounding kRounding>
void encode(NumberFormat format, Grid grid, const float* __restrict values, int64_t count,
            int8_t* __restrict codes) {
  const float inverse = grid.scale == 0 ? 0 : 1 / grid.scale;
  const int32_t lowest = lowest_code(format) - grid.zero_point;
  const auto low = static_cast<float>(lowest);
  const auto high = static_cast<float>(highest_code(format) - grid.zero_point);
  for (int64_t i = 0; i < count; ++i) {
    const float steps = clamp(values[i] * inverse, low, high);
    int32_t code = 0;
    if constexpr (kRounding == Rounding::kHalfEven) {
      code = static_cast<int32_t>(round_half_even(steps));
    } else if constexpr (kRounding == Rounding::kHalfUp) {
      code = static_cast<int32_t>(steps + (0.5f - low)) + lowest;
    } else {
      // A full half would carry the largest value under a tie across it.
      code = static_cast<int32_t>(steps + std::copysign(0x1.fffffep-2f, steps));
    }
    codes[i] = static_cast<int8_t>(code + grid.zero_point);
  }
}

Grid quantize_group(const QuantSpec& spec, const float* values, int64_t count, int8_t* codes) {
  Grid grid = fit_grid(spec, values, count);
  switch (spec.rounding) {
    case Rounding::kHalfEven:
      encode<Rounding::kHalfEven>(spec.format, grid, values, count, codes);
      break;
    case Rounding::kHalfUp:
      encode<Rounding::kHalfUp>(spec.format, grid, values, count, codes);
      break;
    case Rounding::kHalfAway:
      encode<Rounding::kHalfAway>(spec.format, grid, values, count, codes);
      break;
  }
  if (spec.scale_type == DType::kF16) grid.scale = static_cast<F16>(grid.scale);
  return grid;
}

}  // namespace

INGOT_VECTORIZED void quantize_row(const QuantSpec& spec, const float* values, int64_t columns,
                                   int8_t* codes, Grid* grids) {
  const int64_t length = spec.group_length(columns);
  for (int64_t first = 0; first < columns; first += length) {
    const int64_t count = std::min(length, columns - first);
    // The usual group gets a copy of the loops with a known length.
    *grids++ = count == kBlockColumns
                   ? quantize_group(spec, values + first, kBlockColumns, codes + first)
                   : quantize_group(spec, values + first, count, codes + first);
  }
}

INGOT_VECTORIZED void dequantize_row(const QuantSpec& spec, const int8_t* __restrict codes,
                                     const Grid* grids, int64_t columns, float* __restrict values) {
  const int64_t length = spec.group_length(columns);
  for (int64_t first = 0; first < columns; first += length) {
    const Grid grid = *grids++;
    const int64_t end = std::min(first + length, columns);
    for (int64_t i = first; i < end; ++i) {
      values[i] = static_cast<float>(codes[i] - grid.zero_point) * grid.scale;
    }
  }
}

void fake_quantize_row(const QuantSpec& spec, const float* values, int64_t columns, float* result) {
  std::vector<int8_t> codes(columns);
  std::vector<Grid> grids(spec.groups(columns));
  quantize_row(spec, values, columns, codes.data(), grids.data());
  dequantize_row(spec, codes.data(), grids.data(), columns, result);
}

}  // namespace ingot
