#include "runtime/cpu/gradient_kernels.h"

#include <cmath>
#include <vector>

#include "runtime/cpu/scratch.h"
#include "runtime/cpu/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/cpu/gradient_kernels.cc"
#include <hwy/foreach_target.h>

#include "runtime/cpu/simd_inl.h"

HWY_BEFORE_NAMESPACE();
namespace ingot::cpu::HWY_NAMESPACE {
namespace {

void activation_gradient(Activation activation, const float* input, const float* factor,
                         const float* output_gradient, int64_t count, float* input_gradient,
                         float* factor_gradient) {
  const SigmoidArgument argument = sigmoid_argument(activation);
  for (int64_t i = 0; i < count; i += kLanes) {
    const int64_t left = count - i;
    const Vector x = load(input + i, left);
    const Vector sigmoid = sigmoid_factor(argument, x);
    const Vector y = hn::Mul(x, sigmoid);
    const Vector inner =
        hn::MulAdd(hn::Mul(x, x), cubics_at(argument, x, true), splat(argument.linear));
    const Vector slope = hn::MulAdd(hn::Mul(y, hn::Sub(splat(1), sigmoid)), inner, sigmoid);
    Vector dy = load(output_gradient + i, left);
    if (factor != nullptr) {
      store(hn::Mul(dy, y), factor_gradient + i, left);
      dy = hn::Mul(dy, load(factor + i, left));
    }
    store(hn::Mul(dy, slope), input_gradient + i, left);
  }
}

void multiply_by(float factor, float* values, int64_t count) {
  for (int64_t i = 0; i < count; i += kLanes) {
    store(hn::Mul(load(values + i, count - i), splat(factor)), values + i, count - i);
  }
}

void softmax_gradient(float* scores, float* gradient, int64_t count, float scale) {
  multiply_by(1 / exponentiate(scores, count, largest_of(scores, count), scale, scores), scores,
              count);
  Vector products = splat(0);
  for (int64_t i = 0; i < count; i += kLanes) {
    products = hn::MulAdd(load(scores + i, count - i), load(gradient + i, count - i), products);
  }
  const Vector mean = splat(sum_of(products));
  for (int64_t i = 0; i < count; i += kLanes) {
    const Vector weights = hn::Mul(load(scores + i, count - i), splat(scale));
    store(hn::Mul(weights, hn::Sub(load(gradient + i, count - i), mean)), gradient + i, count - i);
  }
}

// exponentiate(), summed in pieces: in f32, one long sum would drop a vocabulary's smallest terms.
double exponentiate_logits(const float* logits, int64_t count, float shift, float* result) {
  constexpr int64_t kPiece = 512;
  double total = 0;
  for (int64_t i = 0; i < count; i += kPiece) {
    total += exponentiate(logits + i, HWY_MIN(kPiece, count - i), shift, 1, result + i);
  }
  return total;
}

float cross_entropy(const float* logits, int64_t count, int32_t target, float scale,
                    float* gradient) {
  const float largest = largest_of(logits, count);
  const double total = exponentiate_logits(logits, count, largest, gradient);
  multiply_by(static_cast<float>(scale / total), gradient, count);
  gradient[target] -= scale;
  return static_cast<float>(std::log(total) - (logits[target] - largest));
}

float kl_divergence(const float* logits, const float* reference, int64_t count, float scale,
                    float* gradient) {
  auto& buffer = per_thread<std::vector<float>>([] {});
  float* aim = at_least(buffer, count);
  const float largest = largest_of(logits, count);
  const float largest_reference = largest_of(reference, count);
  const double total = exponentiate_logits(logits, count, largest, gradient);
  const double aim_total = exponentiate_logits(reference, count, largest_reference, aim);
  const Vector own_scale = splat(static_cast<float>(scale / total));
  const Vector aim_scale = splat(static_cast<float>(scale / aim_total));
  Vector weighted_gaps = splat(0);
  for (int64_t i = 0; i < count; i += kLanes) {
    const int64_t left = count - i;
    const Vector weights = load(aim + i, left);
    const Vector gap = hn::Sub(hn::Sub(load(reference + i, left), splat(largest_reference)),
                               hn::Sub(load(logits + i, left), splat(largest)));
    weighted_gaps = hn::MulAdd(weights, gap, weighted_gaps);
    store(hn::Sub(hn::Mul(load(gradient + i, left), own_scale), hn::Mul(weights, aim_scale)),
          gradient + i, left);
  }
  return static_cast<float>(sum_of(weighted_gaps) / aim_total + std::log(total / aim_total));
}

}  // namespace
}  // namespace ingot::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ingot::cpu {

GradientKernels gradient_kernels(Isa isa) {
  return {INGOT_FOR_ISA(isa, activation_gradient), INGOT_FOR_ISA(isa, softmax_gradient),
          INGOT_FOR_ISA(isa, cross_entropy), INGOT_FOR_ISA(isa, kl_divergence)};
}

}  // namespace ingot::cpu
#endif
