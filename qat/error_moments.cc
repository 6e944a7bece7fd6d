#include "qat/error_moments.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>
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

// Each token's squared norm, times its weight. Sorting would go astray on a NaN, and an infinity in
// its place takes the token into the sums as huge.
std::vector<float> weighted_squares(TrainingBackend& backend, const Tensor& rows,
                                    std::span<const float> weights) {
  std::vector<float> squares(weights.size());
  if (!rows) return squares;
  const Tensor plain = backend.squares_by_margin(rows).rows;
  std::ranges::transform(plain.values(), weights, squares.begin(), [](float square, float weight) {
    return std::isnan(square * weight) ? INFINITY : square * weight;
  });
  return squares;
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
  const std::vector<float> input_squares = weighted_squares(backend_, inputs, token_weights);
  const std::vector<float> error_squares = weighted_squares(backend_, errors, token_weights);
  weight_ = std::accumulate(token_weights.begin(), token_weights.end(), weight_);
  const float usual_input = middle_of(input_squares);
  const float usual_error = middle_of(error_squares);
  std::vector<float> roots;  // Zero for a huge token.
  std::vector<int32_t> huge;
  std::vector<float> roots_of_huge;
  for (int32_t token = 0; token < inputs.rows(); ++token) {
    roots.push_back(std::sqrt(token_weights[token]));
    if (input_squares[token] > kHugeSquare * usual_input ||
        error_squares[token] > kHugeSquare * usual_error) {
      huge.push_back(token);
      roots_of_huge.push_back(std::exchange(roots.back(), 0));
    }
  }
  if (!huge.empty()) {
    const auto huge_of = [&](const Tensor& all) {
      Tensor rows = Tensor::empty(DType::kF32, {std::ssize(huge), all.columns()}, moment_.device());
      backend_.forward().embed(all, huge, rows);
      backend_.scale_rows(roots_of_huge, rows, rows);
      return rows;
    };
    const Tensor taken = huge_of(inputs);
    backend_.add_matmul({taken, true}, {taken}, moment_);
    if (errors) backend_.add_matmul({huge_of(errors), true}, {taken}, crossed_.at(fold));
  }
  backend_.scale_rows(roots, inputs, inputs);
  backend_.add_crossed(inputs, inputs, moment_);
  if (!errors) return;
  backend_.scale_rows(roots, errors, errors);
  backend_.add_crossed(errors, inputs, crossed_.at(fold));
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
