#pragma once

#include <cmath>
#include <cstdint>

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

// The same for a matrix whose moments are lean. The root of a weight's mean square is a factor of
// its row times one of its column, as in Adafactor (Shazeer and Stern, 2018). Gradients are divided
// by that before they are averaged, as in LaProp (Liu et al., 2020), so all means are of one size
// and a byte holds each.
struct LeanUpdate {
  static constexpr float kCodesInOne = 64;

  float beta1;
  float largest;  // Of a divided gradient. Adam's own mean square bounds it likewise.
  float step_size;
  float kept;
  uint32_t step;

  // `gradient` has been divided. `place` is the weight's index in its matrix, modulo 2^32.
  INGOT_HOST_DEVICE void apply(float gradient, float rate_factor, uint32_t place, int8_t& code,
                               float& value) const {
    const float mean =
        beta1 / kCodesInOne * static_cast<float>(code) + (1 - beta1) * bounded(gradient, largest);
    value = value * kept - step_size * rate_factor * mean;
    // Rounding to nearest would stop a small mean from decaying. So it goes up or down by a
    // sequence that is evenly spread over both the weights and the steps.
    const auto spread = static_cast<int32_t>((place * 0xC13FA9A9 + step * 0x9E3779B9) >> 16);
    const float raised = bounded(mean * kCodesInOne, 126) + 128;
    code = static_cast<int8_t>(
        static_cast<int32_t>(raised + static_cast<float>(spread) * 0x1p-16f) - 128);
  }

  INGOT_HOST_DEVICE static float bounded(float value, float limit) {
    const float raised = value > -limit ? value : -limit;
    return raised < limit ? raised : limit;
  }
};

}  // namespace ingot
