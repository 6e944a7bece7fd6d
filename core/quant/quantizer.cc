#include "core/quant/quantizer.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <vector>

#include "core/arithmetic.h"
#include "core/quant/grid_rules.h"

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

Grid quantize_group(const QuantSpec& spec, const float* values, int64_t count, int8_t* codes) {
  const Range range = spec.group_rows == kAllRows ? Range{} : find_range(spec, values, count);
  return grid_rules::quantize(spec, range, values, count, codes);
}

}  // namespace

INGOT_VECTORIZED Range range_of(const QuantSpec& spec, const float* values, int64_t count) {
  return find_range(spec, values, count);
}

float largest_magnitude(std::span<const float> values) {
  return std::abs(range_of({}, values.data(), std::ssize(values)).extreme);
}

INGOT_VECTORIZED Grid grid_for(const QuantSpec& spec, const Range& range) {
  return grid_rules::stored(spec, grid_rules::fit(spec, range));
}

INGOT_VECTORIZED void encode(const QuantSpec& spec, const Grid& grid, const float* values,
                             int64_t count, int8_t* codes) {
  grid_rules::encode(spec, grid, grid_rules::origin_of(spec, grid), values, count, codes);
}

INGOT_VECTORIZED void decode(const QuantSpec& spec, const Grid& grid, const int8_t* codes,
                             int64_t count, float* values) {
  grid_rules::decode(spec, grid, codes, count, values);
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
    grid_rules::decode(spec, *grids++, codes + first, std::min(length, columns - first),
                       values + first);
  }
}

void fake_quantize_row(const QuantSpec& spec, const float* values, int64_t columns, float* result) {
  std::vector<int8_t> codes(columns);
  std::vector<Grid> grids(spec.groups(columns));
  quantize_row(spec, values, columns, codes.data(), grids.data());
  dequantize_row(spec, codes.data(), grids.data(), columns, result);
}

}  // namespace ingot
