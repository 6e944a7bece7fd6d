#include "qat/stream_weights.h"

#include <algorithm>
#include <cmath>
#include <functional>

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

std::vector<float> squares_of_rows(TrainingBackend& backend, const Tensor& matrix) {
  const Tensor squares = backend.squares_by_margin(matrix).rows;
  if (!view(squares).allFinite()) fail(ErrorCode::kNumeric, "its input holds a NaN or an infinity");
  return {squares.values().begin(), squares.values().end()};
}

}  // namespace

std::vector<float> token_weights(TrainingBackend& backend, const Tensor& stream,
                                 std::span<const int64_t> lengths) {
  const std::vector<float> squares = squares_of_rows(backend, stream);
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

void weigh_errors(TrainingBackend& backend, const Tensor& teacher, const Tensor& student,
                  std::span<float> weights, Tensor& squares) {
  Tensor errors = backend.allocate(teacher.shape());
  backend.subtract(teacher, student, errors);
  std::vector<float> of_tokens = squares_of_rows(backend, errors);
  std::ranges::transform(of_tokens, weights, of_tokens.begin(), std::multiplies());
  std::ranges::transform(weights, shares_to_keep(of_tokens), weights.begin(), std::multiplies());
  std::ranges::transform(weights, of_tokens.begin(),
                         [](float weight) { return std::sqrt(weight); });
  backend.scale_rows(of_tokens, errors, errors);
  const Tensor of_channels = backend.squares_by_margin(errors).columns.reshaped(squares.shape());
  view(squares) += view(of_channels);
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
