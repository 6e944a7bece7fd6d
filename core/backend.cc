#include "core/backend.h"

#include <cmath>

namespace ingot {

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
