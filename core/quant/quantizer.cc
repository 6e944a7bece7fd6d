#include "core/quant/quantizer.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>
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
    // Adding 0 makes a zero positive, since devices rank the two zeros differently.
    if (range.lowest == 0) range.lowest = *std::min_element(values, values + count) + 0.0f;
    if (range.highest == 0) range.highest = *std::max_element(values, values + count) + 0.0f;
  }
  return range;
}

// Whole blocks of plain integers, whose loops are worth a copy with a known length.
bool is_usual(const QuantSpec& spec, int64_t columns) {
  return is_integer(spec.format) && spec.group_size == kBlockColumns && spec.group_rows == 1 &&
         columns % kBlockColumns == 0 && spec.scale_bits == 0 && !spec.divides &&
         !spec.has_offset() && !spec.then_e4m3;
}

void quantize_usual(const QuantSpec& spec, const float* values, int64_t columns, int8_t* codes,
                    Grid* grids) {
  if (!is_usual(spec, columns)) __builtin_unreachable();
  const QuantSpec known = spec;  // A copy, which no store of a code can change.
  for (int64_t first = 0; first < columns; first += kBlockColumns) {
    *grids++ = grid_rules::quantize(known, find_range(known, values + first, kBlockColumns),
                                    values + first, kBlockColumns, codes + first);
  }
}

// These three have many loops. To keep the lean library small, their copies for processors without
// AVX2 are compiled for size, which INGOT_VECTORIZED cannot do.
#if defined(__x86_64__) && !defined(__clang__)
#define INGOT_WITH_AVX2 [[gnu::target("arch=x86-64-v3"), gnu::flatten]]
#define INGOT_OTHERWISE [[gnu::target("default"), gnu::cold, gnu::flatten]]

INGOT_WITH_AVX2 void encode_from(const QuantSpec& spec, const Grid& grid, float origin,
                                 const float* values, int64_t count, int8_t* codes) {
  grid_rules::encode(spec, grid, origin, values, count, codes);
}

INGOT_WITH_AVX2 void quantize_blocks(const QuantSpec& spec, const float* values, int64_t columns,
                                     int8_t* codes, Grid* grids) {
  quantize_usual(spec, values, columns, codes, grids);
}

INGOT_WITH_AVX2 void decode_group(const QuantSpec& spec, const Grid& grid, const int8_t* codes,
                                  int64_t count, float* values) {
  grid_rules::decode(spec, grid, codes, count, values);
}
#else
#define INGOT_OTHERWISE
#endif

INGOT_OTHERWISE void encode_from(const QuantSpec& spec, const Grid& grid, float origin,
                                 const float* values, int64_t count, int8_t* codes) {
  grid_rules::encode(spec, grid, origin, values, count, codes);
}

INGOT_OTHERWISE void quantize_blocks(const QuantSpec& spec, const float* values, int64_t columns,
                                     int8_t* codes, Grid* grids) {
  quantize_usual(spec, values, columns, codes, grids);
}

INGOT_OTHERWISE void decode_group(const QuantSpec& spec, const Grid& grid, const int8_t* codes,
                                  int64_t count, float* values) {
  grid_rules::decode(spec, grid, codes, count, values);
}

INGOT_VECTORIZED void dequantize_blocks(const QuantSpec& spec, const int8_t* __restrict codes,
                                        const Grid* grids, int64_t columns,
                                        float* __restrict values) {
  if (!is_usual(spec, columns)) __builtin_unreachable();
  for (int64_t first = 0; first < columns; first += kBlockColumns)
    grid_rules::decode(spec, *grids++, codes + first, kBlockColumns, values + first);
}

// The f16 of which `extreme` is the multiple `most`. A subnormal one is coarse, so it rounds away
// from zero.
float unit_for(float extreme, float most) {
  constexpr float kLeastF16 = 0x1p-24f;
  const float exact = extreme / most;
  const float nearest = grid_rules::nearest_f16(exact);
  return std::abs(nearest) < 0.999f * std::abs(exact) ? nearest + std::copysign(kLeastF16, exact)
                                                      : nearest;
}

// The first of largest magnitude, or a NaN.
float extreme_of(std::span<const Grid> grids, float Grid::* field) {
  float extreme = 0;
  for (const Grid& grid : grids) {
    if (std::isnan(grid.*field) || std::abs(grid.*field) > std::abs(extreme)) extreme = grid.*field;
  }
  return extreme;
}

// The ends of the integers that scales of two levels store.
std::pair<float, float> multiples_of(const QuantSpec& spec) {
  const auto count = static_cast<float>(1 << spec.scale_bits);
  return spec.is_affine() ? std::pair(0.0f, count - 1) : std::pair(-count / 2, count / 2 - 1);
}

}  // namespace

Grid on_units_of(const QuantSpec& spec, const Grid& neighbour, Grid grid) {
  if (spec.scale_bits == 0) return grid;
  const auto [low, high] = multiples_of(spec);
  const auto nearest = [&](float unit, float steps) {
    return grid_rules::round_half_even(grid_rules::clamp(steps, low, high)) * unit;
  };
  grid.scale_unit = neighbour.scale_unit;
  grid.offset_unit = neighbour.offset_unit;
  // A group that is small beside its neighbours takes one unit, since none would erase it.
  const float steps = grid.scale / grid.scale_unit;
  grid.scale = nearest(grid.scale_unit,
                       steps != 0 && std::abs(steps) < 1 ? std::copysign(1.0f, steps) : steps);
  if (spec.is_affine()) grid.offset = nearest(grid.offset_unit, grid.offset / grid.offset_unit);
  return grid;
}

void round_to_units(const QuantSpec& spec, std::span<Grid> grids) {
  if (spec.scale_bits == 0) return;
  const auto [low, high] = multiples_of(spec);
  const size_t each = spec.super_size == kPerRow ? grids.size() : spec.super_size / spec.group_size;
  for (size_t first = 0; first < grids.size(); first += each) {
    const std::span<Grid> shared = grids.subspan(first, std::min(each, grids.size() - first));
    const Grid units = {
        .scale_unit = unit_for(extreme_of(shared, &Grid::scale), spec.is_affine() ? high : low),
        .offset_unit = unit_for(extreme_of(shared, &Grid::offset), high)};
    for (Grid& grid : shared) grid = on_units_of(spec, units, grid);
  }
}

INGOT_VECTORIZED Range range_of(const QuantSpec& spec, const float* values, int64_t count) {
  return find_range(spec, values, count);
}

float largest_magnitude(std::span<const float> values) {
  return std::abs(range_of({}, values.data(), std::ssize(values)).extreme);
}

INGOT_VECTORIZED Grid grid_for(const QuantSpec& spec, const Range& range) {
  return grid_rules::stored(spec, grid_rules::fit(spec, range));
}

void encode(const QuantSpec& spec, const Grid& grid, const float* values, int64_t count,
            int8_t* codes) {
  encode_from(spec, grid, grid_rules::origin_of(spec, grid), values, count, codes);
}

void decode(const QuantSpec& spec, const Grid& grid, const int8_t* codes, int64_t count,
            float* values) {
  decode_group(spec, grid, codes, count, values);
}

// The steps of grid_rules::quantize(), with the units of two levels between them.
void quantize_row(const QuantSpec& spec, const float* values, int64_t columns, int8_t* codes,
                  Grid* grids) {
  if (is_usual(spec, columns)) return quantize_blocks(spec, values, columns, codes, grids);
  const int64_t length = spec.group_length(columns);
  const int64_t groups = spec.groups(columns);
  const auto count_of = [=](int64_t group) { return std::min(length, columns - group * length); };
  const auto range_in = [&](int64_t group) {
    return range_of(spec, values + group * length, count_of(group));
  };
  const bool is_fixed = spec.group_rows == kAllRows;
  for (int64_t i = 0; i < groups; ++i)
    grids[i] = is_fixed ? Grid{spec.tensor_scale} : grid_rules::fit(spec, range_in(i));
  round_to_units(spec, {grids, grids + groups});
  for (int64_t i = 0; i < groups; ++i) {
    const float origin = spec.rule == ScaleRule::kFromMinimum
                             ? range_in(i).lowest
                             : grid_rules::origin_of(spec, grids[i]);
    encode_from(spec, grids[i], origin, values + i * length, count_of(i), codes + i * length);
    if (!is_fixed) grids[i] = grid_rules::stored(spec, grids[i]);
  }
}

void dequantize_row(const QuantSpec& spec, const int8_t* codes, const Grid* grids, int64_t columns,
                    float* values) {
  if (is_usual(spec, columns)) return dequantize_blocks(spec, codes, grids, columns, values);
  const int64_t length = spec.group_length(columns);
  for (int64_t first = 0; first < columns; first += length)
    decode(spec, *grids++, codes + first, std::min(length, columns - first), values + first);
}

void fake_quantize_row(const QuantSpec& spec, const float* values, int64_t columns, float* result) {
  std::vector<int8_t> codes(columns);
  std::vector<Grid> grids(spec.groups(columns));
  quantize_row(spec, values, columns, codes.data(), grids.data());
  dequantize_row(spec, codes.data(), grids.data(), columns, result);
}

}  // namespace ingot
