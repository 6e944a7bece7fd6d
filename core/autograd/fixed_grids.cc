#include "core/autograd/fixed_grids.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "core/arithmetic.h"
#include "core/autograd/row_reader.h"
#include "core/quant/grid_rules.h"
#include "core/random.h"

namespace ingot {
namespace {

// Each group's codes, and then its stored grid.
INGOT_VECTORIZED void repack_row(const QuantSpec& spec, const float* values, int64_t columns,
                                 const float* factors, int8_t* codes, Grid* grids) {
  const int64_t length = spec.group_length(columns);
  const int64_t shared = spec.super_length(columns);
  for (int64_t first = 0, end = shared; first < columns; first += length, ++grids) {
    if (values != nullptr)
      encode(spec, *grids, values + first, std::min(length, columns - first), codes + first);
    if (factors == nullptr) continue;
    if (first == end) end += shared, ++factors;
    *grids = grid_rules::rescaled(spec, *grids, *factors);
  }
}

// Each factor has `each` groups.
INGOT_VECTORIZED void sum_groups(const float* steps, const float* gradient, int64_t columns,
                                 const Grid* grids, int64_t length, int64_t each,
                                 const float* factors, float* result) {
  constexpr int64_t kLanes = 8;
  for (int64_t first = 0; first < columns;) {
    std::array<float, kLanes> total = {};
    for (int64_t group = 0; group < each && first < columns; ++group, ++grids) {
      const int64_t end = std::min(first + length, columns);
      std::array<float, kLanes> sums = {};
      for (; first + kLanes <= end; first += kLanes) {
#pragma GCC unroll 1
        for (int64_t i = 0; i < kLanes; ++i) sums[i] += steps[first + i] * gradient[first + i];
      }
      for (; first < end; ++first) total[0] += steps[first] * gradient[first] * grids->scale;
      for (int64_t i = 0; i < kLanes; ++i) total[i] += sums[i] * grids->scale;
    }
    *result++ = ((total[0] + total[4] + (total[2] + total[6])) +
                 (total[1] + total[5] + (total[3] + total[7]))) /
                *factors++;
  }
}

}  // namespace

Tensor latent_values(const PackedMatrix& packed) {
  QuantSpec spec = packed.spec();
  spec.then_e4m3 = false;
  Tensor values = Tensor::empty(DType::kF32, {packed.rows(), packed.columns()});
  const PackedMatrix first_grid(spec, packed.rows(), packed.columns(), packed.parts());
  first_grid.dequantize(0, packed.rows(), values.data());
  return values;
}

Tensor spread_latent_values(const PackedMatrix& packed) {
  const QuantSpec& spec = packed.spec();
  const int64_t columns = packed.columns();
  const int64_t length = spec.group_length(columns);
  const float step = facts_of(spec.format).step;
  Tensor values = latent_values(packed);
  Random random(0);
  std::vector<float> moved(columns);
  std::vector<int8_t> codes(round_up(columns, kBlockColumns));
  std::vector<int8_t> moved_codes(columns);
  std::vector<Grid> grids(spec.groups(columns));
  for (int64_t row = 0; row < packed.rows(); ++row) {
    packed.read_row(row, codes.data(), grids.data());
    float* middles = values.row(row);
    for (int64_t first = 0; const Grid& grid : grids) {
      const int64_t end = std::min(first + length, columns);
      for (int64_t i = first; i < end; ++i)
        moved[i] = middles[i] + static_cast<float>(random.uniform() - 0.5) * step * grid.scale;
      encode(spec, grid, &moved[first], end - first, &moved_codes[first]);
      first = end;
    }
    // Some of an uneven grid's steps are narrower than its mean one.
    for (int64_t i = 0; i < columns; ++i)
      middles[i] = moved_codes[i] == codes[i] ? moved[i] : middles[i];
  }
  return values;
}

PackedMatrix repack(const PackedMatrix& start, const Tensor& values, const Tensor& factors,
                    ThreadPool& threads) {
  return PackedMatrix::build(
      start.spec(), start.rows(), start.columns(), threads,
      [&](int64_t row, int8_t* codes, Grid* grids) {
        start.read_row(row, codes, grids);
        repack_row(start.spec(), values ? values.row(row) : nullptr, start.columns(),
                   factors ? factors.row(row) : nullptr, codes, grids);
        // No code can stand for a NaN, so a scale does.
        if (values && !std::isfinite(largest_magnitude({values.row(row), values.row(row + 1)})))
          grids->scale = NAN;
      });
}

void factor_gradient(const PackedMatrix& packed, const Tensor& factors,
                     const Tensor& value_gradient, Tensor& result, ThreadPool& threads) {
  const QuantSpec& spec = packed.spec();
  const int64_t columns = packed.columns();
  const int64_t length = spec.group_length(columns);
  const int64_t each = ceil_div(spec.super_length(columns), length);
  threads.for_ranges(packed.rows(), columns, [&](int64_t begin, int64_t end) {
    RowReader reader(packed);
    std::vector<float> steps(columns);
    for (int64_t row = begin; row < end; ++row) {
      reader.read_steps(row, steps.data());
      sum_groups(steps.data(), value_gradient.row(row), columns, reader.grids().data(), length,
                 each, factors.row(row), result.row(row));
    }
  });
}

}  // namespace ingot
