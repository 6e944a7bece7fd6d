#pragma once

// What the files of operations share.

#include <algorithm>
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
