#include "core/autograd/adamw.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <numeric>
#include <utility>
#include <vector>

#include "core/arithmetic.h"
#include "core/error.h"

namespace ingot {
namespace {

// Sums go by pieces of a fixed size, whichever thread takes each.
constexpr int64_t kPiece = 32768;

INGOT_VECTORIZED double piece_sum_of_squares(const float* values, int64_t count) {
  std::array<float, 32> lanes{};
  const int64_t whole = count - count % std::ssize(lanes);
  for (int64_t i = 0; i < whole; i += std::ssize(lanes)) {
    for (size_t lane = 0; lane < lanes.size(); ++lane) {
      lanes[lane] += values[i + lane] * values[i + lane];
    }
  }
  return std::inner_product(values + whole, values + count, values + whole,
                            std::accumulate(lanes.begin(), lanes.end(), 0.0));
}

double sum_of_squares(const Tensor& tensor, ThreadPool& threads) {
  std::vector<double> sums(ceil_div(tensor.size(), kPiece));
  threads.for_each(std::ssize(sums), [&](int64_t i) {
    sums[i] = piece_sum_of_squares(tensor.data() + i * kPiece,
                                   std::min(kPiece, tensor.size() - i * kPiece));
  });
  return std::accumulate(sums.begin(), sums.end(), 0.0);
}

struct Update {
  AdamWOptions options;
  float clip;
  float step_size;
  float square_correction;
  float kept;  // The share of a weight that decay leaves.
};

INGOT_VECTORIZED void apply(const Update update, const float* __restrict gradients, int64_t count,
                            float* __restrict means, float* __restrict mean_squares,
                            float* __restrict values) {
  const AdamWOptions& options = update.options;
  for (int64_t i = 0; i < count; ++i) {
    const float gradient = gradients[i] * update.clip;
    means[i] = options.beta1 * means[i] + (1 - options.beta1) * gradient;
    mean_squares[i] = options.beta2 * mean_squares[i] + (1 - options.beta2) * gradient * gradient;
    const float spread = std::sqrt(mean_squares[i]) * update.square_correction + options.epsilon;
    values[i] = values[i] * update.kept - update.step_size * means[i] / spread;
  }
}

}  // namespace

AdamW::AdamW(NamedVariables parameters, const AdamWOptions& options, const State* saved)
    : parameters_(std::move(parameters)), options_(options) {
  state_.steps = saved != nullptr ? saved->steps : 0;
  for (const auto& [name, parameter] : parameters_) {
    for (const std::string& key : {name + ".mean", name + ".mean_square"}) {
      Tensor& moment = state_.moments[key] = Tensor::empty(DType::kF32, parameter.value().shape());
      if (saved == nullptr) {
        std::ranges::fill(moment.values(), 0.0f);
        continue;
      }
      const auto found = saved->moments.find(key);
      require(found != saved->moments.end() && found->second.shape() == moment.shape(),
              "the optimizer's saved state has no {} of shape {}", key, to_string(moment.shape()));
      std::ranges::copy(found->second.values(), moment.data());
    }
  }
}

float AdamW::step(float learning_rate, ThreadPool& threads) {
  double squares = 0;
  for (const auto& [name, parameter] : parameters_) {
    if (parameter.gradient()) squares += sum_of_squares(parameter.gradient(), threads);
    if (!std::isfinite(squares)) {
      for (const auto& named : parameters_) named.second.gradient() = {};
      fail(ErrorCode::kNumeric, "the gradient of {} is not finite", name);
    }
  }
  const auto norm = static_cast<float>(std::sqrt(squares));
  const auto steps = static_cast<double>(++state_.steps);
  const float limit = options_.max_gradient_norm;
  Update update = {
      .options = options_,
      .clip = limit > 0 ? std::min(1.0f, limit / (norm + 1e-6f)) : 1,
      .step_size = static_cast<float>(learning_rate / (1 - std::pow(options_.beta1, steps))),
      .square_correction = static_cast<float>(1 / std::sqrt(1 - std::pow(options_.beta2, steps)))};
  for (const auto& [name, parameter] : parameters_) {
    const Tensor gradient = std::exchange(parameter.gradient(), {});
    if (!gradient) continue;
    update.kept = gradient.shape().size() >= 2 ? 1 - learning_rate * options_.weight_decay : 1;
    float* means = state_.moments.at(name + ".mean").data();
    float* mean_squares = state_.moments.at(name + ".mean_square").data();
    float* values = parameter.mutable_value().data();
    threads.for_ranges(gradient.size(), 1, [&](int64_t begin, int64_t end) {
      apply(update, gradient.data() + begin, end - begin, means + begin, mean_squares + begin,
            values + begin);
    });
  }
  return norm;
}

float WarmupCosine::at(int64_t step) const {
  if (step < warmup_steps) {
    return peak * static_cast<float>(step + 1) / static_cast<float>(warmup_steps + 1);
  }
  const double done = static_cast<double>(step - warmup_steps) /
                      static_cast<double>(std::max<int64_t>(steps - warmup_steps, 1));
  return static_cast<float>(peak * (1 + std::cos(std::numbers::pi * std::min(done, 1.0))) / 2);
}

}  // namespace ingot
