#include "core/backend.h"

#include <algorithm>

#include "core/error.h"

namespace ingot {

[[gnu::cold]] LinearWeights LinearWeights::mirrored(Device* device) const {
  // Naming every member makes a new one a compile error here. A copy of them all is far more code.
  const auto& [matrix, added, input_grid, output_grid, scales, is_fixed, own_name, may_round] =
      *this;
  return {matrix.mirrored(device),
          ingot::mirrored(added, device),
          input_grid,
          output_grid,
          ingot::mirrored(scales, device),
          is_fixed,
          own_name,
          may_round};
}

[[gnu::cold]] NormWeights NormWeights::mirrored(Device* device) const {
  return {kind, epsilon, ingot::mirrored(gain, device), ingot::mirrored(bias, device)};
}

[[gnu::cold]] void Backend::attend_within(const AttentionShape& /*shape*/,
                                          const TextsToAttend& /*texts*/, Tensor& /*output*/) {
  fail(ErrorCode::kUnsupported, "encoders run only on the CPU");
}

void Backend::slice(const ColumnSlice& columns, const Tensor& input, Tensor& output) {
  const float* source = input.data() + columns.first;
  float* target = output.data();
  threads().for_ranges(
      input.size() / columns.period, columns.count, [&](int64_t begin, int64_t end) {
        for (int64_t run = begin; run < end; ++run)
          std::copy_n(source + run * columns.period, columns.count, target + run * columns.count);
      });
}

void Backend::scale(float factor, Tensor& values) {
  threads().for_ranges(values.size(), 1, [&](int64_t begin, int64_t end) {
    for (float& value : values.values().subspan(begin, end - begin)) value *= factor;
  });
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
    rotate(rotations, shape.head_size, queries);
    rotate(rotations, shape.head_size, keys);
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

}  // namespace ingot
