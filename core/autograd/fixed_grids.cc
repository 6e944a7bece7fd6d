#include "core/autograd/fixed_grids.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <vector>

#include "core/arithmetic.h"
#include "core/quant/grid_rules.h"

namespace ingot {
namespace {

// Each group's codes, and then its stored grid.
INGOT_VECTORIZED void repack_row(const QuantSpec& spec, const float* values, int64_t columns,
                                 const float* factors, int8_t* codes, Grid* grids) {
  const int64_t length = spec.group_length(columns);
  const int64_t shared = spec.super_length(columns);
  for (int64_t first = 0, end = shared; first < columns; first += length, ++grids) {
    grid_rules::encode(spec, *grids, grid_rules::origin_of(spec, *grids), values + first,
                       std::min(length, columns - first), codes + first);
    if (factors == nullptr) continue;
    if (first == end) end += shared, ++factors;
    *grids = grid_rules::rescaled(spec, *grids, *factors);
  }
}

INGOT_VECTORIZED void sum_groups(const int8_t* codes, const Grid* grids, const QuantSpec& spec,
                                 int64_t columns, const float* gradient, const float* factors,
                                 float* result) {
  const int64_t length = spec.group_length(columns);
  const int64_t shared = spec.super_length(columns);
  const Grid unscaled = {1, spec.weight_zero_point()};
  std::fill_n(result, spec.supers(columns), 0.0f);
  for (int64_t first = 0, end = shared; first < columns; first += length) {
    const int64_t last = std::min(first + length, columns);
    std::array<float, 8> lanes{};
    for (int64_t at = first; at < last; at += kBlockColumns) {
      std::array<float, kBlockColumns> terms{};
      const int64_t count = std::min<int64_t>(kBlockColumns, last - at);
      grid_rules::decode(spec, unscaled, codes + at, count, terms.data());
      for (int64_t i = 0; i < count; ++i) terms[i] *= gradient[at + i];
      for (size_t i = 0; i < terms.size(); i += lanes.size()) {
        for (size_t lane = 0; lane < lanes.size(); ++lane) lanes[lane] += terms[i + lane];
      }
    }
    if (first == end) end += shared, ++result, ++factors;
    *result += std::accumulate(lanes.begin(), lanes.end(), 0.0f) * grids++->scale / *factors;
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

PackedMatrix repack(const PackedMatrix& start, const Tensor& values, const Tensor& factors,
                    ThreadPool& threads) {
  return PackedMatrix::build(
      start.spec(), start.rows(), start.columns(), threads,
      [&](int64_t row, int8_t* codes, Grid* grids) {
        start.read_row(row, codes, grids);
        repack_row(start.spec(), values.row(row), start.columns(),
                   factors ? factors.row(row) : nullptr, codes, grids);
        // No code can stand for a NaN, so a scale does.
        if (!std::isfinite(largest_magnitude({values.row(row), values.row(row + 1)})))
          grids->scale = NAN;
      });
}

void factor_gradient(const PackedMatrix& packed, const Tensor& factors,
                     const Tensor& value_gradient, Tensor& result, ThreadPool& threads) {
  threads.for_ranges(packed.rows(), packed.columns(), [&](int64_t begin, int64_t end) {
    std::vector<int8_t> codes(round_up(packed.columns(), kBlockColumns));
    std::vector<Grid> grids(packed.spec().groups(packed.columns()));
    for (int64_t row = begin; row < end; ++row) {
      packed.read_row(row, codes.data(), grids.data());
      sum_groups(codes.data(), grids.data(), packed.spec(), packed.columns(),
                 value_gradient.row(row), factors.row(row), result.row(row));
    }
  });
}

}  // namespace ingot
