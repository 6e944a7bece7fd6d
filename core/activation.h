#pragma once

#include <cstdint>

namespace ingot {

enum class Activation : uint8_t { kSilu, kGeluTanh };

// Both activations are x * sigmoid(x * (linear + cubic * x^2)).
struct SigmoidArgument {
  float linear;
  float cubic;
};

constexpr SigmoidArgument sigmoid_argument(Activation activation) {
  constexpr float kGelu = 1.5957691216f;  // 2 * sqrt(2 / pi)
  return activation == Activation::kSilu ? SigmoidArgument{1, 0}
                                         : SigmoidArgument{kGelu, kGelu * 0.044715f};
}

}  // namespace ingot
