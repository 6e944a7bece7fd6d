#include "ptq/methods/grid_search.h"

#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <utility>

#include "core/arithmetic.h"

namespace ingot::ptq {
namespace {

using Values = Eigen::Map<const Eigen::ArrayXf>;

// The range of the columns [first, first + count) in every row. Only symmetric grids span rows.
Range block_range(const QuantSpec& spec, const Tensor& rows, int64_t first, int64_t count) {
  Range range = range_of(spec, rows.data() + first, count);
  for (int64_t row = 1; row < rows.rows(); ++row) {
    const Range next = range_of(spec, rows.row(row) + first, count);
    if (std::isnan(next.extreme) || std::abs(next.extreme) > std::abs(range.extreme)) range = next;
  }
  return range;
}

// `rows` are those that share each scale.
void search_band(const QuantSpec& spec, const Tensor& rows, std::span<const float> factors,
                 const GroupCost& cost, Grid* grids) {
  const int64_t length = spec.group_length(rows.columns());
  std::vector<int8_t> codes(length);
  std::vector<float> errors(length);
  for (int64_t first = 0; first < rows.columns(); first += length, ++grids) {
    const int64_t count = std::min(length, rows.columns() - first);
    const Range range = block_range(spec, rows, first, count);
    *grids = grid_for(spec, range);
    double least = INFINITY;
    for (const float factor : factors) {
      const Grid grid = grid_for(spec, range.scaled(factor));
      double total = 0;
      for (int64_t row = 0; row < rows.rows(); ++row) {
        const float* values = rows.row(row) + first;
        encode(spec, grid, values, count, codes.data());
        decode(spec, grid, codes.data(), count, errors.data());
        Eigen::Map<Eigen::ArrayXf>(errors.data(), count) -= Values(values, count);
        total += cost(first, std::span(errors).first(count));
      }
      if (total < least) {
        least = total;
        *grids = grid;
      }
    }
  }
  round_to_units(spec, {grids - spec.groups(rows.columns()), grids});
}

}  // namespace

GroupCost weighted_squares(std::vector<float> importance) {
  return [importance = std::move(importance)](int64_t first, std::span<const float> errors) {
    const int64_t count = std::ssize(errors);
    return (Values(errors.data(), count).square() * Values(importance.data() + first, count)).sum();
  };
}

std::vector<float> with_mirrors(const QuantSpec& spec, std::span<const float> factors) {
  std::vector<float> result(factors.begin(), factors.end());
  if (!facts_of(spec.format).is_lopsided) return result;
  for (size_t i = 1; i < result.size(); i += 2) result[i] = -result[i];
  return result;
}

GridChoice search_grids(const Tensor& weight, const QuantSpec& spec, std::span<const float> factors,
                        const GroupCost& cost, ThreadPool& threads) {
  check_weight_spec(spec);
  const int64_t rows = weight.rows();
  GridChoice choice = {spec, spec.groups(weight.columns())};
  if (spec.scale_type == DType::kE4m3 && spec.tensor_scale == 0) {
    choice.spec = spec.fitted_to(largest_magnitude(weight.to(DType::kF32).values()));
  }
  choice.grids.resize(rows * choice.groups);
  const int64_t height = spec.group_rows == kAllRows ? rows : spec.group_rows;
  threads.for_ranges(
      ceil_div(rows, height), height * weight.columns(), [&](int64_t begin, int64_t end) {
        for (int64_t first = begin * height; first < std::min(rows, end * height);
             first += height) {
          release_rows_before(weight, first);
          const Tensor band =
              weight.slice_rows(first, std::min(height, rows - first)).to(DType::kF32);
          Grid* grids = choice.grids.data() + first * choice.groups;
          search_band(choice.spec, band, factors, cost, grids);
          for (int64_t row = 1; row < band.rows(); ++row)
            std::copy_n(grids, choice.groups, grids + row * choice.groups);
        }
      });
  return choice;
}

PackedMatrix round_to(const GridChoice& choice, const Tensor& weight, ThreadPool& threads) {
  const int64_t columns = weight.columns();
  const int64_t length = choice.spec.group_length(columns);
  return PackedMatrix::build(choice.spec, weight.rows(), columns, threads,
                             [&](int64_t row, int8_t* codes, Grid* grids) {
                               release_rows_before(weight, row);
                               const Tensor values = weight.slice_rows(row, 1).to(DType::kF32);
                               std::copy_n(choice.row(row), choice.groups, grids);
                               for (int64_t first = 0; first < columns; first += length) {
                                 encode(choice.spec, grids[first / length], values.data() + first,
                                        std::min(length, columns - first), codes + first);
                               }
                             });
}

}  // namespace ingot::ptq
