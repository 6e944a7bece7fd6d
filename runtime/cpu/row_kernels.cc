#include "runtime/cpu/row_kernels.h"

#include <cmath>

#include "runtime/cpu/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/cpu/row_kernels.cc"
#include <hwy/foreach_target.h>

#include "runtime/cpu/simd_inl.h"

HWY_BEFORE_NAMESPACE();
namespace ingot::cpu::HWY_NAMESPACE {
namespace {

INGOT_KERNEL void norm(const NormWeights& weights, const float* x, int64_t width, float* y) {
  float mean = 0;
  if (weights.kind == NormKind::kLayer) {
    const auto add = [&](int64_t i, Vector total)
                         HWY_ATTR { return hn::Add(total, load(x + i, width - i)); };
    mean = sum_over(width, add) / static_cast<float>(width);
  }
  const float squares = sum_over(width, [&](int64_t i, Vector total) HWY_ATTR {
    const Vector centred = hn::Sub(load(x + i, width - i, mean), splat(mean));
    return fma(centred, centred, total);
  });
  const float inverse = 1 / std::sqrt(squares / static_cast<float>(width) + weights.epsilon);
  const float* gain = weights.gain.data();
  const float* bias = weights.bias ? weights.bias.data() : nullptr;
  for (int64_t i = 0; i < width; i += kLanes) {
    const int64_t left = width - i;
    const Vector normalized = hn::Mul(hn::Sub(load(x + i, left), splat(mean)), splat(inverse));
    const Vector shift = bias != nullptr ? load(bias + i, left) : splat(0);
    store(fma(normalized, load(gain + i, left), shift), y + i, left);
  }
}

INGOT_KERNEL void rotate(const float* rotations, int64_t half, int64_t head_size, float* heads,
                         int64_t width) {
  for (float* head = heads; head < heads + width; head += head_size) {
    for (int64_t i = 0; i < half; i += kLanes) {
      const int64_t left = half - i;
      const Vector cosine = load(rotations + i, left);
      const Vector sine = load(rotations + half + i, left);
      const Vector a = load(head + i, left);
      const Vector b = load(head + half + i, left);
      store(fnma(b, sine, hn::Mul(a, cosine)), head + i, left);
      store(fma(a, sine, hn::Mul(b, cosine)), head + half + i, left);
    }
  }
}

INGOT_KERNEL void activate(Activation activation, const float* input, const float* factor,
                           int64_t count, float* output) {
  const SigmoidArgument argument = sigmoid_argument(activation);
  for (int64_t i = 0; i < count; i += kLanes) {
    const Vector x = load(input + i, count - i);
    const Vector y = hn::Mul(x, sigmoid_factor(argument, x));
    store(factor != nullptr ? hn::Mul(y, load(factor + i, count - i)) : y, output + i, count - i);
  }
}

void add(const float* left, const float* right, int64_t count, float* output) {
  for (int64_t i = 0; i < count; i += kLanes) {
    store(hn::Add(load(left + i, count - i), load(right + i, count - i)), output + i, count - i);
  }
}

// tanh(x) is 2 * sigmoid(2 * x) - 1.
INGOT_KERNEL void soft_cap(float limit, float* values, int64_t count) {
  for (int64_t i = 0; i < count; i += kLanes) {
    const Vector power = exp(hn::Mul(load(values + i, count - i), splat(-2 / limit)));
    store(hn::Sub(hn::Div(splat(2 * limit), hn::Add(splat(1), power)), splat(limit)), values + i,
          count - i);
  }
}

}  // namespace
}  // namespace ingot::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ingot::cpu {

RowKernels row_kernels(Isa isa) {
  return {INGOT_FOR_ISA(isa, norm), INGOT_FOR_ISA(isa, rotate), INGOT_FOR_ISA(isa, activate),
          INGOT_FOR_ISA(isa, add), INGOT_FOR_ISA(isa, soft_cap)};
}

}  // namespace ingot::cpu
#endif
