#include "ptq/methods/input_factor.h"

#include <Eigen/Cholesky>
#include <algorithm>
#include <numeric>
#include <tuple>

#include "core/arithmetic.h"
#include "core/error.h"
#include "ptq/methods/eigen_views.h"
#include "runtime/cpu/onednn.h"

namespace ingot::ptq {
namespace {

// Each input's own second moment grows by this share of itself, and by a share of the median one.
// The mean would not do, since a few huge channels can make up most of it.
constexpr float kOwnDamping = 0.01f;
// The fewer tokens there are for each input, the more of their correlation is chance, which GPTQ
// would fit. So that second share is the first of these plus the second times inputs / tokens.
constexpr float kLeastDamping = 0.001f;
constexpr float kDampingForChance = 2;
// Eigen is built for any processor, so it gets only blocks of this size, and oneDNN the products.
constexpr int64_t kFactorBlock = 128;

std::vector<int64_t> order_of(const Tensor& moment, int64_t run) {
  std::vector<int64_t> order(moment.rows());
  std::iota(order.begin(), order.end(), 0);
  std::vector<double> of_runs(ceil_div(moment.rows(), run));
  for (const int64_t i : order) of_runs[i / run] += moment.row(i)[i];
  std::ranges::stable_sort(order, {}, [&](int64_t i) {
    return std::tuple(of_runs[i / run], i / run, moment.row(i)[i]);
  });
  return order;
}

// Of the inputs that are not always zero.
float median_square(const Tensor& moment) {
  std::vector<float> squares;
  for (int64_t i = 0; i < moment.rows(); ++i) {
    if (moment.row(i)[i] > 0) squares.push_back(moment.row(i)[i]);
  }
  return squares.empty() ? 1 : middle_of(squares);
}

}  // namespace

InputFactor::InputFactor(const Tensor& second_moment, int64_t tokens, int64_t run,
                         ThreadPool& threads)
    : order_(order_of(second_moment, run)),
      lower_(Tensor::zeros(DType::kF32, second_moment.shape())) {
  const int64_t size = lower_.rows();
  const float inputs_per_token =
      tokens > 0 ? static_cast<float>(size) / static_cast<float>(tokens) : 0;
  const float ridge =
      (kLeastDamping + kDampingForChance * inputs_per_token) * median_square(second_moment);
  // Rounding can leave a nearly singular matrix indefinite, which more damping cures.
  for (const float strength : {1.0f, 10.0f, 100.0f}) {
    threads.for_ranges(size, size, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const float* source = second_moment.row(order_[i]);
        float* row = lower_.row(i);
        for (int64_t j = 0; j <= i; ++j) row[j] = source[order_[j]];
        row[i] += strength * (kOwnDamping * row[i] + ridge);
      }
    });
    if (factorize(threads)) return;
  }
  fail(ErrorCode::kNumeric, "the second moment of the inputs has no Cholesky factor");
}

// A band of columns at a time, from the bands to its left.
bool InputFactor::factorize(ThreadPool& threads) {
  const int64_t size = lower_.rows();
  Tensor band = Tensor::empty(DType::kF32, {size, kFactorBlock});
  for (int64_t first = 0; first < size; first += kFactorBlock) {
    const int64_t width = std::min(kFactorBlock, size - first);
    const int64_t height = size - first;
    auto columns = view(lower_).block(first, first, height, width);
    auto left = view(band).topLeftCorner(height, width);
    left.setZero();
    if (first > 0) {
      cpu::onednn_gemm(threads, height, width, first, {lower_.row(first), size},
                       {lower_.row(first), size, true}, 0, band.data(), kFactorBlock);
    }
    left = columns - left;
    const Eigen::LLT<Eigen::MatrixXf> corner(left.topRows(width));
    if (corner.info() != Eigen::Success) return false;
    columns.topRows(width) = corner.matrixL();
    const RowMajor inverse = corner.matrixL().solve(Eigen::MatrixXf::Identity(width, width));
    if (height > width) {
      cpu::onednn_gemm(threads, height - width, width, width, {band.row(width), kFactorBlock},
                       {inverse.data(), width, true}, 0, lower_.row(first + width) + first, size);
    }
  }
  return true;
}

// Through L', from the first band of columns on, and then through L, from the last.
Tensor InputFactor::solved(const Tensor& product, ThreadPool& threads) const {
  const int64_t size = lower_.rows();
  const int64_t rows = product.rows();
  Tensor known = Tensor::empty(DType::kF32, product.shape());
  view(known) = view(product)(Eigen::indexing::all, order_);
  Tensor band = Tensor::empty(DType::kF32, {rows, kFactorBlock});
  std::vector<RowMajor> inverses;
  // Takes what the `count` solved columns from `others` on contribute out of a band, and solves it.
  const auto solve_band = [&](int64_t first, int64_t others, int64_t count, bool transposed) {
    const RowMajor& inverse = inverses[first / kFactorBlock];
    const int64_t width = inverse.rows();
    view(band).leftCols(width) = -view(known).middleCols(first, width);
    if (count > 0) {
      const float* block = transposed ? lower_.row(first) + others : lower_.row(others) + first;
      cpu::onednn_gemm(threads, rows, width, count, {known.data() + others, size},
                       {block, size, transposed}, 1, band.data(), kFactorBlock);
    }
    cpu::onednn_gemm(threads, rows, width, width, {band.data(), kFactorBlock},
                     {inverse.data(), width, transposed}, 0, known.data() + first, size);
  };
  for (int64_t first = 0; first < size; first += kFactorBlock) {
    const int64_t width = std::min(kFactorBlock, size - first);
    // Negated, as the band is.
    inverses.emplace_back(view(lower_)
                              .block(first, first, width, width)
                              .triangularView<Eigen::Lower>()
                              .solve(-Eigen::MatrixXf::Identity(width, width)));
    solve_band(first, 0, first, true);
  }
  for (int64_t first = (size - 1) / kFactorBlock * kFactorBlock; first >= 0; first -= kFactorBlock)
    solve_band(first, first + kFactorBlock, size - first - kFactorBlock, false);
  Tensor result = Tensor::empty(DType::kF32, product.shape());
  view(result)(Eigen::indexing::all, order_) = view(known);
  return result;
}

Tensor InputFactor::root() const {
  Tensor result = Tensor::zeros(DType::kF32, lower_.shape());
  for (int64_t j = 0; j < lower_.rows(); ++j)
    std::copy_n(lower_.row(j), j + 1, result.row(order_[j]));
  return result;
}

std::vector<float> InputFactor::importance() const {
  std::vector<float> costs(order_.size());
  for (int64_t j = 0; j < lower_.rows(); ++j)
    costs[order_[j]] = lower_.row(j)[j] * lower_.row(j)[j];
  return costs;
}

}  // namespace ingot::ptq
