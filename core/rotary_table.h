#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/rotary.h"

namespace ingot {

// Does the work of rotary_rotations for one model, without allocating.
class RotaryTable {
 public:
  RotaryTable(int64_t size, float theta, const RopeScaling& scaling)
      : scaling_(scaling),
        short_frequencies_(rotary_frequencies(size, theta, scaling)),
        long_frequencies_(rotary_frequencies(size, theta, scaling, /*is_long=*/true)) {}

  // `rotations` is [positions, size].
  void write(std::span<const int32_t> positions, std::span<const int32_t> lengths,
             Tensor& rotations) const;

 private:
  float gain_at(int32_t position) const;

  RopeScaling scaling_;
  std::vector<float> short_frequencies_;
  std::vector<float> long_frequencies_;
};

}  // namespace ingot
