#pragma once

// The vector loops of TrainingBackend, on one row or one range. The caller threads them.

#include <cstdint>

#include "core/backend.h"
#include "runtime/cpu/isa.h"

namespace ingot::cpu {

struct GradientKernels {
  // `factor` and `factor_gradient` may both be null.
  void (*activation)(Activation activation, const float* input, const float* factor,
                     const float* output_gradient, int64_t count, float* input_gradient,
                     float* factor_gradient);
  // In place: scores become softmax(scores * scale), and that result's gradient becomes theirs.
  void (*softmax)(float* scores, float* gradient, int64_t count, float scale);
  // Both return the loss, and write `scale` times its gradient.
  float (*cross_entropy)(const float* logits, int64_t count, int32_t target, float scale,
                         float* gradient);
  float (*kl_divergence)(const float* logits, const float* reference, int64_t count, float scale,
                         float* gradient);
};

GradientKernels gradient_kernels(Isa isa);

}  // namespace ingot::cpu
