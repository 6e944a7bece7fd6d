// The reference's operations of core/recurrence.h.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/reference_backend.h"

namespace ingot {
namespace {

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double softplus(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }

double inverse_length(const float* values, int64_t count) {
  return 1 /
         std::sqrt(std::inner_product(values, values + count, values, 0.0) + DeltaShape::kEpsilon);
}

void take_token(const DeltaShape& shape, const RecurrentWeights& decay, const DeltaInputs& inputs,
                int64_t row, int64_t head, Tensor& state, float* output) {
  constexpr int64_t kStrip = DeltaShape::kStrip;
  const float* query = inputs.heads.row(row) + shape.query_column(head);
  const float* key = inputs.heads.row(row) + shape.key_column(head);
  const float* value = inputs.heads.row(row) + shape.value_column(head);
  const double of_query = inverse_length(query, shape.key_size) / std::sqrt(shape.key_size);
  const double of_key = inverse_length(key, shape.key_size);
  const double step = softplus(double{inputs.steps.row(row)[head]} + decay.bias.data()[head]);
  const double kept = std::exp(-std::exp(double{decay.weight.data()[head]}) * step);
  for (int64_t j = 0; j < shape.value_size; ++j) {
    float* column = state.row(head * shape.strips() + j / kStrip) + j % kStrip;
    double recalled = 0;
    for (int64_t i = 0; i < shape.key_size; ++i)
      recalled += kept * column[i * kStrip] * key[i] * of_key;
    const double change = sigmoid(inputs.strengths.row(row)[head]) * (value[j] - recalled);
    double result = 0;
    for (int64_t i = 0; i < shape.key_size; ++i) {
      column[i * kStrip] = static_cast<float>(kept * column[i * kStrip] + key[i] * of_key * change);
      result += of_query * query[i] * column[i * kStrip];
    }
    output[j] = static_cast<float>(result);
  }
}

}  // namespace

void ReferenceBackend::convolve(const RecurrentWeights& weights, const Tensor& input,
                                std::span<const SequenceRows> sequences, Tensor& output) {
  const int64_t last = weights.weight.rows() - 1;
  for (const SequenceRows& sequence : sequences) {
    Tensor& state = *sequence.state;
    if (sequence.first_position == 0) state.fill_with_zeros();
    for (int64_t row = sequence.first_row; row < sequence.first_row + sequence.rows; ++row) {
      for (int64_t channel = 0; channel < input.columns(); ++channel) {
        double sum = weights.bias ? weights.bias.data()[channel] : 0;
        for (int64_t tap = 0; tap <= last; ++tap) {
          const float value = (tap < last ? state.row(tap) : input.row(row))[channel];
          sum += double{weights.weight.row(tap)[channel]} * value;
          if (tap > 0) state.row(tap - 1)[channel] = value;
        }
        output.row(row)[channel] = static_cast<float>(sum);
      }
    }
  }
}

void ReferenceBackend::delta_rule(const DeltaShape& shape, const RecurrentWeights& decay,
                                  const DeltaInputs& inputs,
                                  std::span<const SequenceRows> sequences, Tensor& output) {
  for (const SequenceRows& sequence : sequences) {
    if (sequence.first_position == 0) sequence.state->fill_with_zeros();
    for (int64_t row = sequence.first_row; row < sequence.first_row + sequence.rows; ++row) {
      for (int64_t head = 0; head < shape.value_heads; ++head) {
        take_token(shape, decay, inputs, row, head, *sequence.state,
                   output.row(row) + head * shape.value_size);
      }
    }
  }
}

void ReferenceBackend::gate(Gating gating, const Tensor& gates, Tensor& values) {
  const int64_t run = values.size() / gates.size();
  for (int64_t i = 0; i < values.size(); ++i) {
    const float gate = gates.data()[i / run];
    values.data()[i] *= gating == Gating::kSigmoid ? static_cast<float>(sigmoid(gate)) : gate;
  }
}

}  // namespace ingot
