#pragma once

// Test helpers for tensors. A NaN fails every comparison here.

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "core/quant/packed_matrix.h"
#include "core/random.h"
#include "core/tensor.h"

namespace ingot::testing {

Tensor random_tensor(Shape shape, uint64_t seed, double deviation = 1);

// An output that shows any element that a kernel leaves unwritten.
Tensor nan_tensor(Shape shape);

template <class T = float>
Tensor tensor_of(const std::vector<T>& values, Shape shape) {
  return Tensor::from<T>(values, std::move(shape));
}

// Packs i8 codes [rows, columns], with one scale for every group.
PackedMatrix pack_codes(const QuantSpec& spec, const Tensor& codes, float scale);

// Each element within `absolute`, plus `relative` times the largest expected magnitude.
::testing::AssertionResult Near(const Tensor& actual, const Tensor& expected, double absolute,
                                double relative = 0);

// The same type, shape and bits.
::testing::AssertionResult Identical(const Tensor& actual, const Tensor& expected);

}  // namespace ingot::testing
