#include "qat/stream_weights.h"

#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "ptq/methods/eigen_views.h"

namespace ingot::qat {
namespace {

using ptq::middle_of;
using ptq::view;

// Each of these is a multiple of the median.
constexpr float kLargestForSize = 4;
constexpr float kLargestError = 16;
constexpr float kLeastChannelSquare = 0.1f;

std::vector<float> finite(const Eigen::VectorXf& squares) {
  if (!squares.allFinite()) fail(ErrorCode::kNumeric, "its input holds a NaN or an infinity");
  return {squares.begin(), squares.end()};
}

}  // namespace

std::vector<float> token_weights(const Tensor& stream, std::span<const int64_t> lengths) {
  const Tensor values = stream.on_host();
  const std::vector<float> squares = finite(view(values).rowwise().squaredNorm());
  const float usual = middle_of(squares);
  std::vector<float> weights;
  for (const int64_t length : lengths) {
    for (int64_t position = 0; position < length; ++position) {
      const float square = squares[weights.size()];
      const float for_size =
          square > 0 && usual > 0 ? std::min(usual / square, kLargestForSize) : 1;
      weights.push_back(for_size * (1 + 4 / std::pow(static_cast<float>(position) + 0.4f, 0.75f)));
    }
  }
  return weights;
}

std::vector<float> shares_to_keep(const std::vector<float>& squares) {
  const float most = kLargestError * middle_of(squares);
  std::vector<float> shares;
  for (const float square : squares)
    shares.push_back(most > 0 && square > most ? most / square : 1);
  return shares;
}

void weigh_errors(const Tensor& teacher, const Tensor& student, std::span<float> weights,
                  Tensor& squares) {
  const Tensor wanted = teacher.on_host();
  const Tensor spoiled = student.on_host();
  const auto errors = (view(wanted) - view(spoiled)).cwiseAbs2();
  const std::vector<float> shares = shares_to_keep(finite(errors.rowwise().sum().cwiseProduct(
      Eigen::Map<const Eigen::VectorXf>(weights.data(), std::ssize(weights)))));
  for (int64_t token = 0; token < wanted.rows(); ++token) {
    weights[token] *= shares[token];
    view(squares) += weights[token] * errors.row(token);
  }
}

Tensor channel_factors(const Tensor& squares) {
  const float usual = middle_of({squares.values().begin(), squares.values().end()});
  Tensor factors = Tensor::empty(DType::kF32, {squares.size()});
  std::ranges::transform(squares.values(), factors.data(), [=](float square) {
    return usual > 0 ? 1 / std::sqrt(square / usual + kLeastChannelSquare) : 1;
  });
  return factors;
}

}  // namespace ingot::qat
