#pragma once

#include <cstdint>

#include "core/host_device.h"

namespace ingot {

enum class Activation : uint8_t { kSilu, kGeluTanh, kGelu };

// Every activation is x * sigmoid(x * (linear + cubic * x^2)). In exact GELU, `cubic` itself varies
// with x^2, and cubic_at() gives it.
struct SigmoidArgument {
  float linear;
  float cubic;
  bool is_exact_gelu = false;
};

constexpr SigmoidArgument sigmoid_argument(Activation activation) {
  constexpr float kGelu = 1.5957691216f;  // 2 * sqrt(2 / pi)
  return activation == Activation::kSilu
             ? SigmoidArgument{1, 0}
             : SigmoidArgument{kGelu, kGelu * 0.044715f, activation == Activation::kGelu};
}

// The x^2 at which the polynomial below is held. The sigmoid is within 1e-9 of 0 or 1 from there
// on.
inline constexpr float kLargestGeluSquare = 36;

inline constexpr int kGeluTerms = 6;

// Of a minimax polynomial in x^2, which brings the activation within 1e-7 of x times the normal
// distribution function. With `for_slope`, of its like in the derivative of the sigmoid's argument.
INGOT_HOST_DEVICE inline float gelu_coefficient(int power, bool for_slope) {
  constexpr float kTerms[kGeluTerms] = {0.0726676833f,  -6.58725227e-5f, -1.10555887e-4f,
                                        7.94517188e-6f, -2.67176114e-7f, 3.61505314e-9f};
  return kTerms[power] * static_cast<float>(for_slope ? 2 * power + 3 : 1);
}

// What multiplies x^2 in the sigmoid's argument over x, or in that argument's derivative.
INGOT_HOST_DEVICE inline float cubic_at(SigmoidArgument argument, float x, bool for_slope) {
  if (!argument.is_exact_gelu) return for_slope ? 3 * argument.cubic : argument.cubic;
  const float square = x * x < kLargestGeluSquare ? x * x : kLargestGeluSquare;
  float sum = 0;
  for (int power = kGeluTerms - 1; power >= 0; --power)
    sum = sum * square + gelu_coefficient(power, for_slope);
  return sum;
}

}  // namespace ingot
