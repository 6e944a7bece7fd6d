#include "ptq/methods/sweep.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "core/arithmetic.h"
#include "core/quant/rows.h"
#include "ptq/methods/grid_search.h"
#include "runtime/cpu/onednn.h"

namespace ingot::ptq {
namespace {

constexpr int64_t kLongestPickedGroup = 128;
// Finished columns reach the earlier ones in one product for about this many.
constexpr int64_t kColumnsPerUpdate = 128;
// Units of two levels are fixed before the sweep, and leave room for scales to grow in it.
constexpr float kUnitHeadroom = 1.1f;

// One column's value in each of the rows.
using Column = std::array<float, kSweptRows>;
using CodeColumn = std::array<int8_t, kSweptRows>;

// One group's grid in each of the rows.
struct Grids {
  Column scales = {};
  Column inverses = {};
  Column offsets = {};

  void set(int64_t row, const Grid& grid) {
    scales[row] = grid.scale;
    inverses[row] = grid.scale == 0 ? 0 : 1 / grid.scale;
    offsets[row] = grid.offset;
  }
};

// The multiples of a group's range to try. Fewer levels gain from clipping more.
std::vector<float> factors_for(const QuantSpec& spec) {
  const int bits = bits_of(spec.format);
  if (bits == 8) return {1.0f, 1.02f, 1.04f};
  constexpr int kCount = 16;
  constexpr float kHighest = 1.15f;
  const float lowest = bits == 2 ? 0.6f : bits == 3 ? 0.78f : bits == 4 ? 0.88f : 0.95f;
  std::vector<float> factors(kCount);
  for (int i = 0; i < kCount; ++i)
    factors[i] = std::lerp(lowest, kHighest, static_cast<float>(i) / (kCount - 1));
  return with_mirrors(spec, factors);
}

// start + the sum of weights[k] * columns[k].
INGOT_VECTORIZED Column with_feedback(const Column& start, const float* weights,
                                      const Column* columns, int64_t count) {
  Column sum = start;
  for (int64_t k = 0; k < count; ++k) {
#pragma GCC unroll 64
    for (int64_t row = 0; row < kSweptRows; ++row) sum[row] += weights[k] * columns[k][row];
  }
  return sum;
}

// Rounds `target`. Sets `miss` to `ideal` minus the result, and adds the rounding's cost.
INGOT_VECTORIZED void round_column(const QuantSpec& spec, const Grids& grids, const Column& target,
                                   const Column& ideal, float importance, CodeColumn& codes,
                                   Column& __restrict miss, Column& __restrict costs) {
  const Grid unscaled = {1, spec.weight_zero_point()};
  Column steps;
  for (int64_t row = 0; row < kSweptRows; ++row)
    steps[row] = (target[row] - grids.offsets[row]) * grids.inverses[row];
  encode(spec, unscaled, steps.data(), kSweptRows, codes.data());
  decode(spec, unscaled, codes.data(), kSweptRows, steps.data());
  for (int64_t row = 0; row < kSweptRows; ++row) {
    const float value = steps[row] * grids.scales[row] + grids.offsets[row];
    miss[row] = ideal[row] - value;
    costs[row] += importance * (target[row] - value) * (target[row] - value);
  }
}

// All that it holds for each column is in the factor's order.
class Sweep {
 public:
  Sweep(const QuantSpec& spec, const InputFactor& factor, const Tensor& weight, Grid* grids,
        ThreadPool& threads)
      : spec_(spec),
        factor_(factor),
        threads_(threads),
        rows_(weight.rows()),
        size_(weight.columns()),
        length_(spec.group_length(size_)),
        groups_(spec.groups(size_)),
        picks_(picks_scales_in_sweep(spec)),
        factors_(factors_for(spec)),
        grids_(grids),
        grid_columns_(groups_),
        values_(in_order(weight)),
        left_(size_),
        codes_(size_) {
    for (int64_t row = 0; row < rows_; ++row) {
      Grid* own = grids + row * groups_;
      if (picks_ && spec.scale_bits != 0) fit_units(weight.row(row), own);
      for (int64_t group = 0; !picks_ && group < groups_; ++group)
        grid_columns_[group].set(row, own[group]);
    }
  }

  void run(int8_t* codes) {
    for (int64_t end = size_; end > 0;) {
      int64_t begin = end;
      while (begin > 0 && end - begin < kColumnsPerUpdate) begin = run_before(begin);
      for (int64_t last = end; last > begin;) {
        const int64_t first = run_before(last);
        round_run(first, last);
        pass_on(first, last, begin);
        last = first;
      }
      pass_on(begin, end, 0);
      end = begin;
    }
    for (int64_t row = 0; row < rows_; ++row) {
      for (int64_t j = 0; j < size_; ++j) codes[row * size_ + factor_.order()[j]] = codes_[j][row];
    }
  }

 private:
  std::vector<Column> in_order(const Tensor& matrix) const {
    std::vector<Column> columns(size_);
    for (int64_t row = 0; row < rows_; ++row) {
      const float* values = matrix.row(row);
      for (int64_t j = 0; j < size_; ++j) columns[j][row] = values[factor_.order()[j]];
    }
    return columns;
  }

  void fit_units(const float* row, Grid* grids) const {
    for (int64_t group = 0; group < groups_; ++group) {
      const int64_t first = group * length_;
      const Range range = range_of(spec_, row + first, std::min(length_, size_ - first));
      grids[group] = grid_for(spec_, range.scaled(kUnitHeadroom));
    }
    round_to_units(spec_, {grids, grids + groups_});
  }

  int64_t group_at(int64_t place) const { return factor_.order()[place] / length_; }
  float lower(int64_t row, int64_t column) const { return factor_.lower().row(row)[column]; }

  // Where the run of columns that ends here starts. A run is a group, if its scale is to be picked.
  int64_t run_before(int64_t end) const {
    return picks_ ? end - std::min(length_, size_ - group_at(end - 1) * length_)
                  : std::max<int64_t>(end - kBlockColumns, 0);
  }

  // Adds what the finished columns [first, end) leave to the columns [earliest, first).
  void pass_on(int64_t first, int64_t end, int64_t earliest) {
    if (first == earliest) return;
    cpu::onednn_gemm(threads_, first - earliest, kSweptRows, end - first,
                     {factor_.lower().row(first) + earliest, size_, true},
                     {values_[first].data(), kSweptRows}, 1, left_[earliest].data(), kSweptRows);
  }

  // Turns the run's values_ from W into E.
  void round_run(int64_t first, int64_t end) {
    const int64_t count = end - first;
    feedback_.resize(count * count);
    ideal_.resize(count);
    misses_.resize(count);
    // The values that would cancel all that is left, if none had to be rounded.
    for (int64_t i = count - 1; i >= 0; --i) {
      const float inverse = 1 / lower(first + i, first + i);
      for (int64_t k = i + 1; k < count; ++k)
        feedback_[i * count + k] = lower(first + k, first + i) * inverse;
      Column start;
      for (int64_t row = 0; row < kSweptRows; ++row) start[row] = left_[first + i][row] * inverse;
      const Column shift = fed(i, start, &values_[first]);
      for (int64_t row = 0; row < kSweptRows; ++row) {
        ideal_[i][row] = values_[first + i][row] + shift[row];
        values_[first + i][row] = -shift[row];
      }
    }
    if (picks_) pick_scales(first);
    round_on_grids(first);
    for (int64_t i = 0; i < count; ++i) {
      for (int64_t row = 0; row < kSweptRows; ++row) values_[first + i][row] += misses_[i][row];
    }
  }

  // `start`, plus what the run's later `columns` feed back to its i-th.
  Column fed(int64_t i, const Column& start, const Column* columns) const {
    const int64_t count = std::ssize(ideal_);
    return with_feedback(start, feedback_.data() + i * count + i + 1, columns + i + 1,
                         count - i - 1);
  }

  // Sets the run's codes and misses, and returns what they cost each row.
  Column round_on_grids(int64_t first) {
    Column costs = {};
    for (int64_t i = std::ssize(ideal_) - 1; i >= 0; --i) {
      const float root = lower(first + i, first + i);
      round_column(spec_, grid_columns_[group_at(first + i)], fed(i, ideal_[i], misses_.data()),
                   ideal_[i], root * root, codes_[first + i], misses_[i], costs);
    }
    return costs;
  }

  void pick_scales(int64_t first) {
    const int64_t group = group_at(first);
    const auto chosen = [&](int64_t row) -> Grid& { return grids_[row * groups_ + group]; };
    std::array<Range, kSweptRows> ranges;
    std::array<float, kLongestPickedGroup> values;
    for (int64_t row = 0; row < rows_; ++row) {
      std::ranges::transform(ideal_, values.begin(),
                             [=](const Column& column) { return column[row]; });
      ranges[row] = range_of(spec_, values.data(), std::ssize(ideal_));
    }
    Column least;
    std::array<Grid, kSweptRows> tried;
    for (const float& factor : factors_) {
      for (int64_t row = 0; row < rows_; ++row) {
        tried[row] = on_units_of(spec_, chosen(row), grid_for(spec_, ranges[row].scaled(factor)));
        grid_columns_[group].set(row, tried[row]);
      }
      const Column costs = round_on_grids(first);
      for (int64_t row = 0; row < rows_; ++row) {
        if (&factor != factors_.data() && !(costs[row] < least[row])) continue;
        least[row] = costs[row];
        chosen(row) = tried[row];
      }
    }
    for (int64_t row = 0; row < rows_; ++row) grid_columns_[group].set(row, chosen(row));
  }

  const QuantSpec& spec_;
  const InputFactor& factor_;
  ThreadPool& threads_;
  int64_t rows_;
  int64_t size_;
  int64_t length_;
  int64_t groups_;
  bool picks_;
  std::vector<float> factors_;
  Grid* grids_;
  std::vector<Grids> grid_columns_;  // For each group.
  std::vector<Column> values_;
  std::vector<Column> left_;  // What the finished columns have passed on.
  std::vector<CodeColumn> codes_;

  // Of the current run.
  std::vector<float> feedback_;  // [i, k]: how much of column k's miss column i makes up for.
  std::vector<Column> ideal_;
  std::vector<Column> misses_;
};

}  // namespace

bool picks_scales_in_sweep(const QuantSpec& spec) {
  return has_separate_rows(spec) && spec.group_size != kPerRow &&
         spec.group_size <= kLongestPickedGroup;
}

void sweep(const QuantSpec& spec, const InputFactor& factor, const Tensor& weight, int8_t* codes,
           Grid* grids, ThreadPool& threads) {
  Sweep(spec, factor, weight.to(DType::kF32), grids, threads).run(codes);
}

}  // namespace ingot::ptq
