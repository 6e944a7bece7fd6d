// With q and k normalized, a token takes the state S to
//
//   D = kept * S,   r = v - D' k,   S = D + strength * k r',   output = S' q
//
// and the gradient G of the state goes back through that in two sweeps over its rows.

#include "core/autograd/delta_gradient.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <vector>

namespace ingot {
namespace {

// One pass saves the state before every so many tokens. The way back then needs only that many.
constexpr int64_t kTokensPerSpan = 16;

// In lanes, since the compiler may not reorder one chain of sums.
float dot(const float* left, const float* right, int64_t count) {
  constexpr int64_t kLanes = 16;
  std::array<float, kLanes> lanes = {};
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    for (int64_t lane = 0; lane < kLanes; ++lane) lanes[lane] += left[i + lane] * right[i + lane];
  }
  for (; i < count; ++i) lanes[0] += left[i] * right[i];
  for (int64_t half = kLanes / 2; half > 0; half /= 2) {
    for (int64_t lane = 0; lane < half; ++lane) lanes[lane] += lanes[half + lane];
  }
  return lanes[0];
}

float sigmoid(float x) { return 1 / (1 + std::exp(-x)); }

// A query or a key, over its length and times a factor.
struct Normalized {
  void set(const float* raw, int64_t size, float factor) {
    scale = factor / std::sqrt(dot(raw, raw, size) + DeltaShape::kEpsilon);
    squared_factor = factor * factor;
    values.assign(raw, raw + size);
    for (float& value : values) value *= scale;
  }
  void add_gradient(const std::vector<float>& gradient, float* of_raw) const {
    const float along = dot(values.data(), gradient.data(), std::ssize(values)) / squared_factor;
    for (size_t i = 0; i < values.size(); ++i)
      of_raw[i] += scale * (gradient[i] - along * values[i]);
  }

  std::vector<float> values;
  float scale = 0;
  float squared_factor = 0;
};

struct Token {
  Normalized query;
  Normalized key;
  float log_kept = 0;
  float kept = 0;
  float strength = 0;
  std::vector<float> residual;  // r
};

// All that the tasks of one call share. `log_rates` is the gradient of decay.weight, by row.
struct Call {
  const DeltaShape& shape;
  const RecurrentWeights& decay;
  const DeltaInputs& inputs;
  const Tensor& output_gradient;
  DeltaGradients& gradients;
  Tensor& log_rates;
};

// Takes one value head through one sequence. States are [key_size, value_size].
class HeadWalker {
 public:
  HeadWalker(const Call& call, int64_t head)
      : call_(call),
        head_(head),
        keys_(call.shape.key_size),
        values_(call.shape.value_size),
        rate_(std::exp(call.decay.weight.data()[head])),
        states_((kTokensPerSpan + 1) * keys_ * values_),
        carried_(keys_ * values_),
        of_query_(keys_),
        of_key_(keys_),
        of_residual_(values_) {}

  void run(int64_t first_row, int64_t rows) {
    const int64_t size = keys_ * values_;
    const int64_t spans = ceil_div(rows, kTokensPerSpan);
    std::vector<float> saved(spans * size);
    for (int64_t span = 1; span < spans; ++span) {
      float* state = &saved[span * size];
      for (int64_t i = 0; i < kTokensPerSpan; ++i) {
        forward(first_row + (span - 1) * kTokensPerSpan + i, i == 0 ? state - size : state,
                tokens_.front(), state);
      }
    }
    for (int64_t span = spans - 1; span >= 0; --span) {
      const int64_t first = first_row + span * kTokensPerSpan;
      const int64_t count = std::min(kTokensPerSpan, first_row + rows - first);
      std::copy_n(&saved[span * size], size, states_.begin());
      for (int64_t i = 0; i < count; ++i)
        forward(first + i, &states_[i * size], tokens_[i], &states_[(i + 1) * size]);
      for (int64_t i = count - 1; i >= 0; --i)
        backward(first + i, tokens_[i], &states_[i * size], &states_[(i + 1) * size]);
    }
  }

 private:
  float step_at(int64_t row) const {
    return call_.inputs.steps.row(row)[head_] + call_.decay.bias.data()[head_];
  }

  // `after` may be `before`.
  INGOT_VECTORIZED void forward(int64_t row, const float* before, Token& token,
                                float* after) const {
    const DeltaShape& shape = call_.shape;
    const int64_t width = values_;
    const float* heads = call_.inputs.heads.row(row);
    token.query.set(heads + shape.query_column(head_), keys_,
                    1 / std::sqrt(static_cast<float>(keys_)));
    token.key.set(heads + shape.key_column(head_), keys_, 1);
    const float step = step_at(row);
    token.log_kept = -rate_ * (std::max(step, 0.0f) + std::log1p(std::exp(-std::abs(step))));
    // Less would only bring denormal numbers, which are slow.
    const float kept = token.kept = token.log_kept < -40 ? 0 : std::exp(token.log_kept);
    token.strength = sigmoid(call_.inputs.strengths.row(row)[head_]);
    token.residual.assign(heads + shape.value_column(head_), heads + shape.value_column(head_ + 1));
    float* residual = token.residual.data();
    for (int64_t i = 0; i < keys_; ++i) {
      const float factor = kept * token.key.values[i];
      for (int64_t j = 0; j < width; ++j) residual[j] -= factor * before[i * width + j];
    }
    for (int64_t i = 0; i < keys_; ++i) {
      const float factor = token.strength * token.key.values[i];
      for (int64_t j = 0; j < width; ++j)
        after[i * width + j] = kept * before[i * width + j] + factor * residual[j];
    }
  }

  INGOT_VECTORIZED void backward(int64_t row, const Token& token, const float* before,
                                 const float* after) {
    const DeltaShape& shape = call_.shape;
    const int64_t width = values_;
    const float kept = token.kept;
    const float* of_output = call_.output_gradient.row(row) + head_ * width;
    float* of_residual = of_residual_.data();
    std::fill_n(of_residual, width, 0.0f);
    for (int64_t i = 0; i < keys_; ++i) {
      float* carried = &carried_[i * width];
      const float query = token.query.values[i];
      const float key = token.key.values[i];
      for (int64_t j = 0; j < width; ++j) {
        carried[j] += query * of_output[j];
        of_residual[j] += key * carried[j];
      }
      of_query_[i] = dot(after + i * width, of_output, width);
    }
    const float of_strength = dot(of_residual, token.residual.data(), width);
    for (float& value : of_residual_) value *= token.strength;
    float of_log_kept = 0;
    for (int64_t i = 0; i < keys_; ++i) {
      float* carried = &carried_[i * width];
      const float key = token.key.values[i];
      of_key_[i] = token.strength * dot(carried, token.residual.data(), width) -
                   kept * dot(before + i * width, of_residual, width);
      for (int64_t j = 0; j < width; ++j) carried[j] = kept * (carried[j] - key * of_residual[j]);
      of_log_kept += dot(carried, before + i * width, width);
    }
    float* of_heads = call_.gradients.heads.row(row);
    token.query.add_gradient(of_query_, of_heads + shape.query_column(head_));
    token.key.add_gradient(of_key_, of_heads + shape.key_column(head_));
    std::copy_n(of_residual, width, of_heads + shape.value_column(head_));
    call_.gradients.strengths.row(row)[head_] = of_strength * token.strength * (1 - token.strength);
    call_.gradients.steps.row(row)[head_] = -of_log_kept * rate_ * sigmoid(step_at(row));
    call_.log_rates.row(row)[head_] = of_log_kept * token.log_kept;
  }

  const Call& call_;
  int64_t head_;
  int64_t keys_;
  int64_t values_;
  float rate_;
  std::array<Token, kTokensPerSpan> tokens_;
  std::vector<float> states_;   // Before each token of a span, and after its last.
  std::vector<float> carried_;  // G
  std::vector<float> of_query_;
  std::vector<float> of_key_;
  std::vector<float> of_residual_;
};

Tensor column_sums(const Tensor& matrix) {
  Tensor sums = Tensor::zeros(DType::kF32, {matrix.columns()});
  for (int64_t i = 0; i < matrix.size(); ++i) sums.data()[i % matrix.columns()] += matrix.data()[i];
  return sums;
}

}  // namespace

int64_t delta_gradient_bytes(const DeltaShape& shape, int64_t length) {
  const int64_t states = ceil_div(length, kTokensPerSpan) + kTokensPerSpan + 2;
  return byte_size(DType::kF32, {states, shape.key_size, shape.value_size});
}

DeltaGradients delta_rule_gradient(const DeltaShape& shape, const RecurrentWeights& decay,
                                   const DeltaInputs& inputs, std::span<const int64_t> lengths,
                                   const Tensor& output_gradient, ThreadPool& threads) {
  const auto zeros_like = [](const Tensor& input) {
    return Tensor::zeros(DType::kF32, input.shape());
  };
  DeltaGradients gradients = {zeros_like(inputs.heads), zeros_like(inputs.strengths),
                              zeros_like(inputs.steps)};
  Tensor log_rates = zeros_like(inputs.steps);
  const Call call = {shape, decay, inputs, output_gradient, gradients, log_rates};
  std::vector<int64_t> first_rows(lengths.size());
  std::exclusive_scan(lengths.begin(), lengths.end(), first_rows.begin(), int64_t{0});
  // The value heads of one key head add to the same gradients, so one task takes them in turn.
  threads.for_each(std::ssize(lengths) * shape.key_heads, [&](int64_t task) {
    const int64_t sequence = task / shape.key_heads;
    for (int64_t i = 0; i < shape.group(); ++i) {
      HeadWalker(call, task % shape.key_heads * shape.group() + i)
          .run(first_rows[sequence], lengths[sequence]);
    }
  });
  gradients.decay = {column_sums(log_rates), column_sums(gradients.steps)};
  return gradients;
}

}  // namespace ingot
