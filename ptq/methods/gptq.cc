// GPTQ (Frantar et al., 2023) in its error-correcting form: it fits the float model's outputs from
// the inputs X that the model as quantized so far gives.
//
// With transpose(X) * X plus damping = L * transpose(L), and E = W - quantized W, the squared error
// is |E * L + Z|^2 plus a constant. Z = G * inverse(transpose(L)), where G is the outputs' error
// under W itself, times X. Column j of that sum involves only columns j and later of E. So columns
// are rounded from the last to the first, each to cancel what the later ones left; no inverse is
// ever formed. They are ordered so that the busiest inputs go first, and grids are fixed
// beforehand.

#include <Eigen/Cholesky>
#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/arithmetic.h"
#include "core/error.h"
#include "ptq/methods/eigen_views.h"
#include "ptq/methods/grid_search.h"
#include "ptq/methods/method.h"

namespace ingot::ptq {
namespace {

// Added to each input's own second moment: a share of itself, and a share of the mean. The second
// is small because a few huge channels can make up most of that mean.
constexpr float kOwnDamping = 0.02f;
constexpr float kMeanDamping = 0.001f;
// The share of inherited error to make up for. All of it would fit the calibration text's noise.
constexpr float kCorrection = 0.6f;
constexpr int64_t kRowsPerTask = 64;
constexpr int64_t kColumnsPerUpdate = 64;

struct Factor {
  std::vector<int64_t> order;  // Of the inputs, from the quietest to the busiest.
  Eigen::MatrixXf lower;       // In that order. The upper triangle is junk.
};

Factor factorize(const Tensor& second_moment) {
  const auto moment = view(second_moment);
  Factor factor = {std::vector<int64_t>(moment.rows())};
  std::iota(factor.order.begin(), factor.order.end(), 0);
  std::ranges::stable_sort(factor.order, {}, [&](int64_t i) { return moment(i, i); });
  const float mean = moment.diagonal().mean();
  // Rounding can leave a nearly singular matrix indefinite, which more damping cures.
  for (const float strength : {1.0f, 10.0f, 100.0f}) {
    factor.lower = moment(factor.order, factor.order).transpose();
    factor.lower.diagonal().array() *= 1 + strength * kOwnDamping;
    factor.lower.diagonal().array() += mean > 0 ? strength * kMeanDamping * mean : 1;
    if (Eigen::LLT<Eigen::Ref<Eigen::MatrixXf>>(factor.lower).info() == Eigen::Success)
      return factor;
  }
  fail(ErrorCode::kNumeric, "the second moment of the inputs has no Cholesky factor");
}

// G in the formula above.
Tensor output_errors(const Tensor& weight, const Moments& moments, TrainingBackend& backend) {
  Tensor result = Tensor::zeros(DType::kF32, weight.shape());
  if (moments.input_errors) {
    backend.matmul({weight}, {moments.input_errors}, result);
  } else if (moments.wanted_outputs) {
    backend.matmul({weight}, {moments.inputs}, result);
    view(result) = view(moments.wanted_outputs) - view(result);
  }
  view(result) *= kCorrection;
  return result;
}

// Rows are independent of each other, so each task takes a few through all the columns.
void round_rows(const Tensor& weight, const Tensor& errors, const Factor& factor,
                const GridChoice& choice, int64_t first_row, Tensor& codes) {
  const int64_t rows = std::min(kRowsPerTask, weight.rows() - first_row);
  const int64_t length = choice.spec.group_length(weight.columns());
  const Eigen::MatrixXf& lower = factor.lower;
  // Each column turns from W into E as it is rounded.
  Eigen::MatrixXf values =
      view(weight).middleRows(first_row, rows)(Eigen::placeholders::all, factor.order);
  Eigen::MatrixXf left =
      view(errors).middleRows(first_row, rows)(Eigen::placeholders::all, factor.order);
  lower.transpose().triangularView<Eigen::Upper>().solveInPlace<Eigen::OnTheRight>(left);

  for (int64_t end = weight.columns(); end > 0; end -= kColumnsPerUpdate) {
    const int64_t begin = std::max<int64_t>(end - kColumnsPerUpdate, 0);
    for (int64_t j = end - 1; j >= begin; --j) {
      const int64_t column = factor.order[j];
      for (int64_t row = 0; row < rows; ++row) {
        const Grid& grid = choice.row(first_row + row)[column / length];
        int8_t* code = codes.row<int8_t>(first_row + row) + column;
        float value = values(row, j) + left(row, j) / lower(j, j);
        encode(choice.spec, grid, &value, 1, code);
        decode(choice.spec, grid, code, 1, &value);
        values(row, j) -= value;
      }
      left.middleCols(begin, j - begin).noalias() +=
          values.col(j) * lower.row(j).segment(begin, j - begin);
    }
    left.leftCols(begin).noalias() +=
        values.middleCols(begin, end - begin) * lower.block(begin, 0, end - begin, begin);
  }
}

Solution solve(const Problem& problem, TrainingBackend& backend) {
  ThreadPool& threads = backend.forward().threads();
  const Moments& moments = *problem.moments;
  const Factor factor = factorize(moments.inputs);
  // What an error in a column costs once the columns after it have made up for it.
  std::vector<float> importance(factor.order.size());
  for (int64_t j = 0; j < std::ssize(importance); ++j)
    importance[factor.order[j]] = factor.lower(j, j) * factor.lower(j, j);

  Solution solution;
  for_each_layer(problem, [&](const Tensor& stored, const QuantSpec& grid) {
    const Tensor weight = stored.to(DType::kF32);
    const Tensor errors = output_errors(weight, moments, backend);
    const GridChoice choice =
        search_grids(weight, grid, kFineFactors, weighted_squares(importance), threads);
    Tensor codes = Tensor::empty(DType::kI8, weight.shape());
    threads.for_each(ceil_div(weight.rows(), kRowsPerTask), [&](int64_t task) {
      round_rows(weight, errors, factor, choice, task * kRowsPerTask, codes);
    });
    solution.weights.push_back(
        PackedMatrix::build(choice.spec, weight.rows(), weight.columns(), threads,
                            [&](int64_t row, int8_t* row_codes, Grid* grids) {
                              std::copy_n(codes.row<int8_t>(row), codes.columns(), row_codes);
                              std::copy_n(choice.row(row), choice.groups, grids);
                            }));
  });
  return solution;
}

}  // namespace

const Method kGptq = {
    .solve = solve, .moments = Method::Moment::kOfQuantizedInputs, .solves_rows_apart = true};

}  // namespace ingot::ptq
