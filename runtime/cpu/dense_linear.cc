#include "runtime/cpu/dense_linear.h"

#include <algorithm>

#include "runtime/cpu/output_blocks.h"
#include "runtime/cpu/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/cpu/dense_linear.cc"
#include <hwy/foreach_target.h>

#include "runtime/cpu/simd_inl.h"

HWY_BEFORE_NAMESPACE();
namespace ingot::cpu::HWY_NAMESPACE {
namespace {

constexpr int kMostTokens = 4;
// With four tokens, as many outputs as leave registers for the operands.
constexpr int kOutputs = kLanes == 16 ? 6 : 3;

// Dot products of kTokens rows of x with up to kOutputs rows of w.
template <int kTokens, class Stored>
void multiply_tile(const float* x, const Stored* w, int64_t outputs, int64_t width, float* y,
                   int64_t y_stride) {
  const Stored* rows[kOutputs];
  Vector sums[kTokens][kOutputs];
  for (int o = 0; o < kOutputs; ++o) {
    rows[o] = w + std::min<int64_t>(o, outputs - 1) * width;
    for (int t = 0; t < kTokens; ++t) sums[t][o] = splat(0);
  }
  const int64_t whole = width - width % kLanes;
  for (int64_t k = 0; k < whole; k += kLanes) {
    // Rows are too short for the hardware to follow, so fetch two tiles ahead, in order.
    constexpr int64_t kPerLine = 64 / sizeof(Stored);
    for (int64_t i = 0; i < kOutputs * kLanes; i += kPerLine) {
      __builtin_prefetch(w + (2 * width + k) * kOutputs + i);
    }
    Vector weights[kOutputs];
    for (int o = 0; o < kOutputs; ++o) weights[o] = load(rows[o] + k);
    for (int t = 0; t < kTokens; ++t) {
      const Vector inputs = load(x + t * width + k);
      for (int o = 0; o < kOutputs; ++o) sums[t][o] = hn::MulAdd(weights[o], inputs, sums[t][o]);
    }
  }
  float totals[kTokens][kOutputs];
#pragma GCC unroll 32
  for (int i = 0; i < kTokens * kOutputs; ++i) {
    totals[i / kOutputs][i % kOutputs] = sum_of(sums[i / kOutputs][i % kOutputs]);
  }
  for (int t = 0; t < kTokens; ++t) {
    for (int64_t o = 0; o < outputs; ++o) {
      float total = totals[t][o];
      for (int64_t k = whole; k < width; ++k) {
        total += x[t * width + k] * static_cast<float>(rows[o][k]);
      }
      y[t * y_stride + o] = total;
    }
  }
}

template <class Stored, int kTokens = kMostTokens>
void multiply_tokens(const Tensor& input, const Tensor& weight, OutputBlock block, Tensor& output) {
  const int64_t end = block.first_output + block.outputs;
  for (; block.tokens >= kTokens; block.first_token += kTokens, block.tokens -= kTokens) {
    for (int64_t o = block.first_output; o < end; o += kOutputs) {
      multiply_tile<kTokens>(input.row(block.first_token), weight.row<Stored>(o),
                             std::min<int64_t>(kOutputs, end - o), input.columns(),
                             output.row(block.first_token) + o, output.columns());
    }
  }
  if constexpr (kTokens > 1) multiply_tokens<Stored, kTokens / 2>(input, weight, block, output);
}

void multiply_block(const Tensor& input, const Tensor& weight, OutputBlock block, Tensor& output) {
  if (weight.dtype() == DType::kBf16) return multiply_tokens<Bf16>(input, weight, block, output);
  if (weight.dtype() == DType::kF16) return multiply_tokens<F16>(input, weight, block, output);
  multiply_tokens<float>(input, weight, block, output);
}

}  // namespace
}  // namespace ingot::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ingot::cpu {

void dense_linear(Isa isa, ThreadPool& threads, const Tensor& input,
                  std::span<const Projection> projections) {
  const auto multiply = INGOT_FOR_ISA(isa, multiply_block);
  for_output_blocks(threads, projections, [&](const Projection& projection, OutputBlock block) {
    multiply(input, *projection.layer->weight.dense(), block, *projection.output);
  });
}

}  // namespace ingot::cpu
#endif
