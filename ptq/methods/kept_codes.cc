#include "ptq/methods/kept_codes.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <span>

#include "core/arithmetic.h"
#include "core/quant/grids.h"

namespace ingot::ptq {
namespace {

constexpr int64_t kBlock = grids::kQ4.group_size;
constexpr int kLowestCode = -8;
constexpr int64_t kSampledRows = 16;
// Relative. A weight and its block's extreme are each off by up to 2^-8 in bf16.
constexpr float kTolerance = 0x1p-7f;

// The least-squares scale, if each value is a code times about `step`.
std::optional<float> fitted_scale(std::span<const float> block, float step) {
  double products = 0;
  double squares = 0;
  for (const float value : block) {
    const float code = std::round(value / step);
    const bool fits =
        code < -kLowestCode && std::abs(value - code * step) <= kTolerance * std::abs(value);
    if (!fits) return std::nullopt;
    products += double{code} * value;
    squares += code * code;
  }
  return static_cast<float>(static_cast<F16>(products / squares));
}

// A scale may be negative, so the extreme need only be tried on the negative codes.
std::optional<float> scale_of(std::span<const float> block) {
  const float extreme = std::ranges::max(block, {}, [](float value) { return std::abs(value); });
  if (extreme == 0) return 0.0f;
  for (int code = kLowestCode; code < 0; ++code) {
    if (const auto scale = fitted_scale(block, extreme / static_cast<float>(code))) return scale;
  }
  return std::nullopt;
}

PackedMatrix recovered(const Tensor& weight, ThreadPool& threads) {
  const auto recover_row = [&](int64_t row, int8_t* codes, Grid* grids) {
    release_rows_before(weight, row);
    const Tensor values = weight.slice_rows(row, 1).to(DType::kF32);
    for (int64_t first = 0; first < values.size(); first += kBlock, ++grids) {
      const float* block = values.data() + first;
      const std::optional<float> scale = scale_of({block, kBlock});
      *grids = scale ? Grid{*scale} : grid_for(grids::kQ4, range_of(grids::kQ4, block, kBlock));
      encode(grids::kQ4, *grids, block, kBlock, codes + first);
    }
  };
  return PackedMatrix::build(grids::kQ4, weight.rows(), weight.columns(), threads, recover_row);
}

Solution keep_codes(const Problem& problem, TrainingBackend& backend) {
  Solution solution;
  for_each_layer(problem, [&](const Tensor& weight, const QuantSpec& /*grid*/) {
    solution.weights.push_back(recovered(weight, backend.forward().threads()));
  });
  return solution;
}

}  // namespace

bool lies_on_q4(const Tensor& weight) {
  if (weight.columns() % kBlock != 0) return false;
  bool has_values = false;
  for (int64_t row = 0; row < weight.rows(); row += ceil_div(weight.rows(), kSampledRows)) {
    const Tensor values = weight.slice_rows(row, 1).to(DType::kF32);
    for (int64_t first = 0; first < values.size(); first += kBlock) {
      const std::optional<float> scale = scale_of({values.data() + first, kBlock});
      if (!scale) return false;
      has_values = has_values || *scale != 0;
    }
  }
  return has_values;
}

const Method kKeptCodes = {.solve = keep_codes, .solves_rows_apart = true};

}  // namespace ingot::ptq
