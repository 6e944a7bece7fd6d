#pragma once

// What the files of operations share.

#include <algorithm>
#include <array>
#include <numeric>
#include <span>
#include <string_view>

#include "core/autograd/tape.h"
#include "core/error.h"

namespace ingot::ops {

inline void expect_shape(std::string_view what, const Tensor& tensor, const Shape& shape) {
  if (!tensor || tensor.shape() != shape) {
    fail(ErrorCode::kInvalidArgument, "{} should have the shape {}, not {}", what, to_string(shape),
         to_string(tensor.shape()));
  }
}

inline void expect_matrix(std::string_view what, const Tensor& tensor) {
  if (tensor.shape().size() != 2 || tensor.size() == 0) {
    fail(ErrorCode::kInvalidArgument, "{} should be a matrix with elements, not {}", what,
         to_string(tensor.shape()));
  }
}

inline void expect_lengths(std::string_view what, std::span<const int64_t> lengths, int64_t rows) {
  require(!lengths.empty() && std::ranges::min(lengths) > 0 &&
              std::reduce(lengths.begin(), lengths.end()) == rows,
          "{}: the lengths of {} sequences do not make up {} rows", what, lengths.size(), rows);
}

inline void expect_attention(const AttentionShape& shape, std::span<const int64_t> lengths,
                             const QueriesKeysValues& inputs) {
  const int64_t rows = inputs.queries.rows();
  expect_lengths("attention", lengths, rows);
  require(shape.kv_heads > 0 && shape.heads % shape.kv_heads == 0,
          "attention: {} heads cannot share {} key heads", shape.heads, shape.kv_heads);
  expect_shape("attention: the queries", inputs.queries, {rows, shape.heads * shape.head_size});
  expect_shape("attention: the keys", inputs.keys, {rows, shape.kv_heads * shape.head_size});
  expect_shape("attention: the values", inputs.values, inputs.keys.shape());
}

// `variables` are the queries, the keys and the values.
inline void accumulate_attention(Tape& tape, const AttentionShape& shape,
                                 std::span<const int64_t> lengths, const QueriesKeysValues& inputs,
                                 const Tensor& gradient, const std::array<Variable, 3>& variables) {
  QueriesKeysValues gradients = {tape.allocate(inputs.queries.shape()),
                                 tape.allocate(inputs.keys.shape()),
                                 tape.allocate(inputs.values.shape())};
  tape.backend().attention_gradient(shape, lengths, inputs, gradient, gradients);
  tape.accumulate(variables[0], gradients.queries);
  tape.accumulate(variables[1], gradients.keys);
  tape.accumulate(variables[2], gradients.values);
}

// A loss whose gradient by `input` is known already.
inline Variable record_loss(Tape& tape, double loss, const Variable& input, Tensor gradient) {
  Tensor value = Tensor::empty(DType::kF32, {});
  value.data()[0] = static_cast<float>(loss);
  return tape.record(
      value, {input},
      [gradient, input = input.without_value()](Tape& tape, const Tensor& outer) mutable {
        const float factor = outer.on_host().data()[0];
        if (factor != 1) tape.backend().forward().scale(factor, gradient);
        tape.accumulate(input, gradient);
      });
}

inline Tensor copy_of(Tape& tape, const Tensor& tensor) {
  Tensor copy = tape.allocate(tensor.shape());
  tensor.copy_to(copy);
  return copy;
}

inline void accumulate_bias(Tape& tape, const Variable& bias, const Tensor& gradient) {
  if (!bias.needs_gradient()) return;
  Tensor sums = tape.allocate({gradient.columns()});
  tape.backend().sum_columns(gradient, sums);
  tape.accumulate(bias, sums);
}

}  // namespace ingot::ops
