#include "core/backend.h"

#include <cmath>

namespace ingot {

LinearWeights LinearWeights::mirrored(Device* device) const {
  LinearWeights layer = *this;
  layer.weight = weight.mirrored(device);
  layer.bias = ingot::mirrored(bias, device);
  layer.input_scales = ingot::mirrored(input_scales, device);
  return layer;
}

NormWeights NormWeights::mirrored(Device* device) const {
  return {kind, epsilon, ingot::mirrored(gain, device), ingot::mirrored(bias, device)};
}

void Backend::choose_tokens(const Tensor& logits, const Sampling& sampling,
                            std::span<const double> draws, std::span<int32_t> tokens) {
  threads().for_each(logits.rows(), [&](int64_t row) {
    tokens[row] = choose_token({logits.row(row), logits.row(row + 1)}, sampling, draws[row]);
  });
}

void Backend::norm_and_linear(const NormWeights& weights, const Tensor& input, Tensor& scratch,
                              std::span<const Projection> projections) {
  norm(weights, input, scratch);
  linear(scratch, projections);
}

void Backend::rotate_and_attend(const Tensor& rotations, const AttentionShape& shape,
                                Tensor& queries, Tensor& keys, const Tensor& values,
                                std::span<const SequenceRows> sequences, Tensor& output) {
  if (rotations) {
    rotate(rotations, queries);
    rotate(rotations, keys);
  }
  attention(shape, queries, keys, values, sequences, output);
}

void Backend::linear_and_add(const Tensor& input, const LinearWeights& layer, Tensor& scratch,
                             Tensor& total) {
  linear(input, {{{&layer, &scratch}}});
  add(total, scratch, total);
}

void Backend::activate_linear_and_add(Activation activation, Tensor& input, const Tensor& factor,
                                      const LinearWeights& layer, Tensor& scratch, Tensor& total) {
  activate(activation, input, factor, input);
  linear_and_add(input, layer, scratch, total);
}

Tensor rotary_rotations(std::span<const int32_t> positions, int64_t head_size, float theta) {
  const int64_t half = head_size / 2;
  Tensor rotations = Tensor::empty(DType::kF32, {std::ssize(positions), head_size});
  for (int64_t i = 0; i < half; ++i) {
    // In f32 throughout, as the models were trained.
    const float frequency = 1 / std::pow(theta, static_cast<float>(i) / static_cast<float>(half));
    for (int64_t row = 0; row < rotations.rows(); ++row) {
      const float angle = static_cast<float>(positions[row]) * frequency;
      rotations.row(row)[i] = std::cos(angle);
      rotations.row(row)[half + i] = std::sin(angle);
    }
  }
  return rotations;
}

}  // namespace ingot
