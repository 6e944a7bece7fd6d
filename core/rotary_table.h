#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/rotary.h"

namespace ingot {

// Does the work of rotary_rotations for one model, without allocating.
class RotaryTable {
 public:
  RotaryTable(int64_t head_size, float theta, const RopeScaling& scaling)
      : frequencies_(rotary_frequencies(head_size, theta, scaling)),
        factor_(scaling.attention_factor) {}

  // `rotations` is [positions, head_size].
  void write(std::span<const int32_t> positions, Tensor& rotations) const;

 private:
  std::vector<float> frequencies_;
  float factor_;
};

}  // namespace ingot
