#pragma once

// What the methods that rescale input channels or solve systems share.

#include <Eigen/Core>
#include <algorithm>
#include <vector>

#include "core/tensor.h"

namespace ingot::ptq {

using RowMajor = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
// One value for each input channel.
using Channels = Eigen::Array<float, 1, Eigen::Dynamic>;

inline Eigen::Map<const RowMajor> view(const Tensor& matrix) {
  return {matrix.data(), matrix.rows(), matrix.columns()};
}
inline Eigen::Map<RowMajor> view(Tensor& matrix) {
  return {matrix.data(), matrix.rows(), matrix.columns()};
}

inline Channels channels_of(const std::vector<float>& values) {
  return Eigen::Map<const Channels>(values.data(), std::ssize(values));
}

inline Tensor tensor_of(const Channels& values) {
  return Tensor::from<float>({values.data(), static_cast<size_t>(values.size())}, {values.size()});
}

// The upper of two middle ones. There is at least one value.
inline float middle_of(std::vector<float> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

// Raises dead channels, whose sizes would otherwise give extreme or undefined scales.
inline Channels floored(const Channels& sizes) {
  const float largest = sizes.maxCoeff();
  return sizes.max(largest > 1e-30f ? largest * 1e-5f : 1);
}

// The weight that goes with inputs multiplied by `input_scales`.
inline Tensor divide_columns(const Tensor& weight, const Channels& input_scales) {
  Tensor result = Tensor::empty(DType::kF32, weight.shape());
  const Tensor values = weight.to(DType::kF32);
  view(result).array() = view(values).array().rowwise() / input_scales;
  return result;
}

}  // namespace ingot::ptq
