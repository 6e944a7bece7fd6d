#pragma once

#include <cmath>

#include "core/host_device.h"

namespace ingot {

// One step of AdamW for one tensor, as every back end computes it.
struct AdamWUpdate {
  float beta1;
  float beta2;
  float epsilon;
  float clip;
  float step_size;
  float square_correction;
  float kept;  // The share of a weight that decay leaves.

  INGOT_HOST_DEVICE AdamWUpdate scaled(float factor) const {
    AdamWUpdate result = *this;
    result.step_size *= factor;
    return result;
  }

  INGOT_HOST_DEVICE void apply(float gradient, float& mean, float& mean_square,
                               float& value) const {
    const float clipped = gradient * clip;
    mean = beta1 * mean + (1 - beta1) * clipped;
    mean_square = beta2 * mean_square + (1 - beta2) * clipped * clipped;
    value =
        value * kept - step_size * mean / (std::sqrt(mean_square) * square_correction + epsilon);
  }
};

}  // namespace ingot
