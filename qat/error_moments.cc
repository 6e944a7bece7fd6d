#include "qat/error_moments.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "core/cluster/exchange.h"
#include "core/error.h"
#include "ptq/methods/eigen_views.h"
#include "ptq/methods/method.h"

namespace ingot::qat {
namespace {

using ptq::middle_of;
using ptq::view;

// Products in 8 bits share a scale among neighbouring tokens, so one whose squared norm is this
// many times the median's would erase the others. Such tokens are multiplied in f32.
constexpr float kHugeSquare = 64;
// A correction is mostly noise, and so takes this many times the ridge that GPTQ does.
constexpr int64_t kRidgeFactor = 4;
// The ridge shrinks a correction, and the folds may undo up to this much of that.
constexpr double kLargestShare = 2;

// Copies out these rows, and clears them.
Tensor taken_rows(Tensor& matrix, const std::vector<int64_t>& rows) {
  Tensor taken = Tensor::empty(DType::kF32, {std::ssize(rows), matrix.columns()});
  view(taken) = view(matrix)(rows, Eigen::indexing::all);
  view(matrix)(rows, Eigen::indexing::all).setZero();
  return taken;
}

double inner_product(const Tensor& left, const Tensor& right) {
  return view(left).cwiseProduct(view(right)).rowwise().sum().cast<double>().sum();
}

}  // namespace

Tensor product_of(TrainingBackend& backend, const Tensor& left, const Tensor& right) {
  Device* device = backend.forward().device();
  Tensor product = Tensor::empty(DType::kF32, {left.rows(), right.columns()}, device);
  backend.matmul({left.on(device)}, {right.on(device)}, product);
  return product.on_host();
}

ErrorMoments::ErrorMoments(int64_t inputs, int64_t outputs, TrainingBackend& backend)
    : backend_(backend),
      moment_(Tensor::zeros(DType::kF32, {inputs, inputs}, backend.forward().device())) {
  if (outputs == 0) return;
  for (Tensor& sum : crossed_)
    sum = Tensor::zeros(DType::kF32, {outputs, inputs}, moment_.device());
}

void ErrorMoments::add(Tensor inputs, Tensor errors, std::span<const float> token_weights,
                       int fold) {
  std::vector<float> input_squares(inputs.rows());
  std::vector<float> error_squares(inputs.rows());
  backend_.forward().threads().for_ranges(
      inputs.rows(), inputs.columns(), [&](int64_t begin, int64_t end) {
        for (int64_t token = begin; token < end; ++token) {
          const float root = std::sqrt(token_weights[token]);
          input_squares[token] = (view(inputs).row(token) *= root).squaredNorm();
          if (errors) error_squares[token] = (view(errors).row(token) *= root).squaredNorm();
          // Sorting would go astray on a NaN. An infinity takes the token into the sums as huge.
          if (std::isnan(input_squares[token] + error_squares[token]))
            input_squares[token] = error_squares[token] = INFINITY;
        }
      });
  weight_ = std::accumulate(token_weights.begin(), token_weights.end(), weight_);
  const float usual_input = middle_of(input_squares);
  const float usual_error = middle_of(error_squares);
  std::vector<int64_t> huge;
  for (int64_t token = 0; token < inputs.rows(); ++token) {
    if (input_squares[token] > kHugeSquare * usual_input ||
        error_squares[token] > kHugeSquare * usual_error)
      huge.push_back(token);
  }
  Device* device = moment_.device();
  if (!huge.empty()) {
    const Tensor taken = taken_rows(inputs, huge).on(device);
    backend_.add_matmul({taken, true}, {taken}, moment_);
    if (errors)
      backend_.add_matmul({taken_rows(errors, huge).on(device), true}, {taken}, crossed_.at(fold));
  }
  inputs = inputs.on(device);
  backend_.add_crossed(inputs, inputs, moment_);
  if (errors) backend_.add_crossed(errors.on(device), inputs, crossed_.at(fold));
}

void ErrorMoments::finish(Communicator& ranks, int64_t tokens) {
  for (Tensor* sum : {&moment_, &crossed_.front(), &crossed_.back()}) {
    if (!*sum) continue;
    ranks.all_reduce(*sum);
    *sum = sum->on_host();
    if (!std::isfinite(largest_magnitude(sum->values())))
      fail(ErrorCode::kNumeric, "its input holds a NaN or an infinity");
  }
  weight_ = sum_over(ranks, weight_);
  ptq::make_symmetric(moment_);
  factor_.emplace(moment_, ceil_div(tokens, kRidgeFactor), 1, backend_.forward().threads());
}

// A share s of the correction D lowers the squared error by 2 s <D, E[C]> - s^2 <D H, D>. The
// folds are independent, so one's correction times the other's C estimates the first product
// without the noise that D has fitted.
Tensor ErrorMoments::corrected(const Tensor& weight) const {
  ThreadPool& threads = backend_.forward().threads();
  Tensor result = Tensor::empty(DType::kF32, weight.shape());
  Weight(weight).read_rows(0, weight.rows(), result.data());
  Tensor correction = factor_.value().solved(crossed_[0], threads);
  const double confirmed = 4 * inner_product(correction, crossed_[1]);
  if (!(confirmed > 0)) return result;
  const Tensor of_second = factor_.value().solved(crossed_[1], threads);
  view(correction) += view(of_second);
  const double cost = inner_product(correction, product_of(backend_, correction, moment_));
  if (cost > 0)
    view(result) +=
        static_cast<float>(std::min(confirmed / cost, kLargestShare)) * view(correction);
  return result;
}

}  // namespace ingot::qat
