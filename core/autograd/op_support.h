#pragma once

// What the files of operations share.

#include <algorithm>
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

inline Tensor copy_of(Tape& tape, const Tensor& tensor) {
  Tensor copy = tape.allocate(tensor.shape());
  std::ranges::copy(tensor.values(), copy.data());
  return copy;
}

inline void add_row(const float* row, int64_t count, float* total) {
  for (int64_t i = 0; i < count; ++i) total[i] += row[i];
}

inline void accumulate_bias(Tape& tape, const Variable& bias, const Tensor& gradient) {
  if (!bias.needs_gradient()) return;
  Tensor sums = Tensor::zeros(DType::kF32, {gradient.columns()});
  for (int64_t row = 0; row < gradient.rows(); ++row) {
    add_row(gradient.row(row), gradient.columns(), sums.data());
  }
  tape.accumulate(bias, sums);
}

}  // namespace ingot::ops
