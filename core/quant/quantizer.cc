#include "core/quant/quantizer.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <vector>

#include "core/arithmetic.h"

namespace ingot {
namespace {

constexpr uint32_t kSignBit = 0x80000000;

Range find_range(const QuantSpec& spec, const float* values, int64_t count) {
  // Compares bit patterns: integer maxima vectorize where float ones do not, and NaN wins them.
  int32_t positive = 0;
  uint32_t negative = kSignBit;
  for (int64_t i = 0; i < count; ++i) {
    positive = std::max(positive, std::bit_cast<int32_t>(values[i]));
    negative = std::max(negative, std::bit_cast<uint32_t>(values[i]));
  }
  const uint32_t largest = std::max<uint32_t>(positive, negative & ~kSignBit);
  Range range = {std::bit_cast<float>(negative), std::bit_cast<float>(positive)};
  range.extreme = largest == static_cast<uint32_t>(positive) ? range.highest : range.lowest;
  if (spec.rule == ScaleRule::kSignedExtreme && range.highest == -range.lowest) {
    range.extreme = *std::find_if(values, values + count,
                                  [&](float value) { return std::abs(value) == range.highest; });
  }
  if (spec.has_offset() && std::isfinite(range.extreme)) {
    if (range.lowest == 0) range.lowest = *std::min_element(values, values + count);
    if (range.highest == 0) range.highest = *std::max_element(values, values + count);
  }
  return range;
}

// Written so that NaN becomes `low`, which makes the conversion to an integer defined.
float clamp(float value, float low, float high) {
  const float raised = value > low ? value : low;
  return raised < high ? raised : high;
}

// For magnitudes under 2^22: the sum has no fraction bits, so the addition itself rounds.
float round_half_even(float value) { return (value + 0x1.8p23f) - 0x1.8p23f; }

// NVFP4's scale for a block: an E4M3 multiple of the tensor's.
float block_scale(const QuantSpec& spec, float magnitude) {
  if (!std::isfinite(magnitude)) return magnitude;
  const float wanted =
      magnitude == 0 ? 1 : magnitude / (largest_value(spec.format) * spec.tensor_scale);
  return static_cast<float>(E4m3(std::max(wanted, 0x1p-9f))) * spec.tensor_scale;
}

Grid fit_grid(const QuantSpec& spec, const Range& range) {
  const auto low = static_cast<float>(lowest_code(spec.format));
  const float high = largest_value(spec.format);
  const float magnitude = std::abs(range.extreme);
  const auto floored = [&](float scale) { return std::max(scale, spec.smallest_scale); };
  switch (spec.rule) {
    case ScaleRule::kSignedExtreme:
      return {range.extreme / low};
    case ScaleRule::kAbsMax:
      if (spec.scale_type == DType::kE4m3) return {block_scale(spec, magnitude)};
      return {floored(magnitude / high)};
    case ScaleRule::kHalfRange:
      return {floored(magnitude / ((high - low) / 2))};
    case ScaleRule::kPowerOfTwo:
      return {static_cast<float>(E8m0(magnitude / 4))};
    case ScaleRule::kMinMax:
    case ScaleRule::kOffset:
    case ScaleRule::kFromMinimum:
      break;
  }
  const float scale = floored((range.highest - range.lowest) / (high - low));
  if (spec.has_offset()) return {.scale = scale, .offset = range.lowest - low * scale};
  return {scale,
          static_cast<int32_t>(clamp(low - round_half_even(range.lowest / scale), low, high))};
}

Grid stored(const QuantSpec& spec, Grid grid) {
  if (spec.scale_type == DType::kF16) grid.scale = static_cast<F16>(grid.scale);
  return grid;
}

// `to_code` rounds a value that is measured in steps of the scale, from `origin`.
template <class ToCode>
void encode_with(const QuantSpec& spec, float scale, float origin, const float* __restrict values,
                 int64_t count, int8_t* __restrict codes, const ToCode& to_code) {
  if (spec.divides && scale != 0) {
    for (int64_t i = 0; i < count; ++i)
      codes[i] = static_cast<int8_t>(to_code((values[i] - origin) / scale));
  } else {
    const float inverse = scale == 0 ? 0 : 1 / scale;
    for (int64_t i = 0; i < count; ++i)
      codes[i] = static_cast<int8_t>(to_code((values[i] - origin) * inverse));
  }
}

// With an offset, steps count up from the value of the lowest code.
float origin_of(const QuantSpec& spec, const Grid& grid) {
  return spec.has_offset() ? grid.offset + static_cast<float>(lowest_code(spec.format)) * grid.scale
                           : 0;
}

void encode_group(const QuantSpec& spec, Grid grid, float origin, const float* values,
                  int64_t count, int8_t* codes) {
  const int32_t zero = spec.has_offset() ? lowest_code(spec.format) : grid.zero_point;
  const auto run = [&](const auto& to_code) {
    encode_with(spec, grid.scale, origin, values, count, codes, to_code);
  };
  if (spec.format == NumberFormat::kE4m3) return run([](float steps) { return E4m3(steps).bits; });
  if (spec.format == NumberFormat::kE2m1) return run([](float steps) { return E2m1(steps).bits; });
  const int32_t lowest = lowest_code(spec.format);
  const auto low = static_cast<float>(lowest - zero);
  const auto high = static_cast<float>(highest_code(spec.format) - zero);
  switch (spec.rounding) {
    case Rounding::kHalfEven:
      return run([=](float steps) {
        return static_cast<int32_t>(round_half_even(clamp(steps, low, high))) + zero;
      });
    case Rounding::kHalfUp:
      return run([=](float steps) {
        return static_cast<int32_t>(clamp(steps, low, high) + (0.5f - low)) + lowest;
      });
    case Rounding::kHalfAway:
      // A full half would carry the largest value under a tie across it.
      return run([=](float steps) {
        return static_cast<int32_t>(clamp(steps, low, high) +
                                    std::copysign(0x1.fffffep-2f, steps)) +
               zero;
      });
  }
}

void decode_group(const QuantSpec& spec, const Grid grid, const int8_t* __restrict codes,
                  int64_t count, float* __restrict values) {
  const auto run = [&](const auto& to_value) {
    for (int64_t i = 0; i < count; ++i) values[i] = to_value(codes[i]);
  };
  if (spec.format == NumberFormat::kE4m3) {
    run([=](int code) { return static_cast<float>(E4m3::from_bits(code)) * grid.scale; });
  } else if (spec.format == NumberFormat::kE2m1) {
    run([=](int code) { return static_cast<float>(E2m1::from_bits(code)) * grid.scale; });
  } else if (const float outer = spec.tensor_scale; spec.then_e4m3 && outer > 0) {
    const float inner = grid.scale / outer;
    run([=](int code) {
      return static_cast<float>(E4m3(static_cast<float>(code) * inner)) * outer;
    });
  } else {
    run([=](int code) {
      return static_cast<float>(code - grid.zero_point) * grid.scale + grid.offset;
    });
  }
}

Grid quantize_group(const QuantSpec& spec, const float* values, int64_t count, int8_t* codes) {
  if (spec.group_rows == kAllRows) {
    encode_group(spec, {spec.tensor_scale}, 0, values, count, codes);
    return {spec.tensor_scale};
  }
  const Range range = find_range(spec, values, count);
  const Grid grid = fit_grid(spec, range);
  encode_group(spec, grid,
               spec.rule == ScaleRule::kFromMinimum ? range.lowest : origin_of(spec, grid), values,
               count, codes);
  return stored(spec, grid);
}

}  // namespace

INGOT_VECTORIZED Range range_of(const QuantSpec& spec, const float* values, int64_t count) {
  return find_range(spec, values, count);
}

INGOT_VECTORIZED Grid grid_for(const QuantSpec& spec, const Range& range) {
  return stored(spec, fit_grid(spec, range));
}

INGOT_VECTORIZED void encode(const QuantSpec& spec, const Grid& grid, const float* values,
                             int64_t count, int8_t* codes) {
  encode_group(spec, grid, origin_of(spec, grid), values, count, codes);
}

INGOT_VECTORIZED void decode(const QuantSpec& spec, const Grid& grid, const int8_t* codes,
                             int64_t count, float* values) {
  decode_group(spec, grid, codes, count, values);
}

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
    decode_group(spec, *grids++, codes + first, std::min(length, columns - first), values + first);
  }
}

void fake_quantize_row(const QuantSpec& spec, const float* values, int64_t columns, float* result) {
  std::vector<int8_t> codes(columns);
  std::vector<Grid> grids(spec.groups(columns));
  quantize_row(spec, values, columns, codes.data(), grids.data());
  dequantize_row(spec, codes.data(), grids.data(), columns, result);
}

}  // namespace ingot
