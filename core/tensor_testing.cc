#include "core/tensor_testing.h"

namespace ingot::testing {

Tensor random_tensor(Shape shape, uint64_t seed, double deviation) {
  Tensor tensor = Tensor::empty(DType::kF32, std::move(shape));
  Random random(seed);
  for (float& value : tensor.values()) value = static_cast<float>(random.normal() * deviation);
  return tensor;
}

Tensor nan_tensor(Shape shape) {
  Tensor tensor = Tensor::empty(DType::kF32, std::move(shape));
  std::ranges::fill(tensor.values(), NAN);
  return tensor;
}

PackedMatrix pack_codes(const QuantSpec& spec, const Tensor& codes, float scale) {
  ThreadPool threads(1);
  return PackedMatrix::build(spec, codes.rows(), codes.columns(), threads,
                             [&](int64_t row, int8_t* target, Grid* grids) {
                               std::copy_n(codes.row<int8_t>(row), codes.columns(), target);
                               std::fill_n(grids, spec.groups(codes.columns()), Grid{scale});
                             });
}

::testing::AssertionResult Near(const Tensor& actual, const Tensor& expected, double absolute,
                                double relative) {
  if (!actual || actual.shape() != expected.shape()) {
    return ::testing::AssertionFailure()
           << "shape " << to_string(actual.shape()) << ", not " << to_string(expected.shape());
  }
  double tolerance = absolute;
  for (const float value : expected.values()) {
    tolerance = std::max(tolerance, absolute + relative * std::abs(value));
  }
  for (int64_t i = 0; i < actual.size(); ++i) {
    if (!(std::abs(actual.data()[i] - expected.data()[i]) <= tolerance)) {
      return ::testing::AssertionFailure() << "element " << i << " is " << actual.data()[i]
                                           << ", not " << expected.data()[i] << " +- " << tolerance;
    }
  }
  return ::testing::AssertionSuccess();
}

::testing::AssertionResult Identical(const Tensor& actual, const Tensor& expected) {
  if (actual.dtype() != expected.dtype() || actual.shape() != expected.shape()) {
    return ::testing::AssertionFailure() << "the types or shapes differ";
  }
  if (is_float(actual.dtype())) {
    auto near = Near(actual.to(DType::kF32), expected.to(DType::kF32), 0);
    if (!near) return near;
  }
  const auto bytes = actual.bytes();
  const auto differing = std::ranges::mismatch(bytes, expected.bytes()).in1;
  if (differing == bytes.end()) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << "byte " << differing - bytes.begin() << " differs";
}

}  // namespace ingot::testing
