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

// A stretch of the rows that stays in the first-level cache while each part of the sums takes its
// turn.
constexpr int64_t kStretch = 1024;

// Dot products of kTokens rows of x with up to kOutputs rows of w. Column k goes to lane
// k % kSumLanes, and those past the last whole kSumLanes are added afterwards, one by one.
template <int kTokens, class Stored>
INGOT_KERNEL void multiply_tile(const float* x, const Stored* w, int64_t outputs, int64_t width,
                                float* y, int64_t y_stride) {
  constexpr int kProducts = kTokens * kOutputs;
  // The parts of each sum that the registers hold at once.
  constexpr int kAtOnce = kProducts * kSumParts <= kMostTokens * kOutputs ? kSumParts : 1;
  const Stored* rows[kOutputs];
  for (int o = 0; o < kOutputs; ++o) rows[o] = w + std::min<int64_t>(o, outputs - 1) * width;
  Vector parts[kProducts][kSumParts];
#pragma GCC unroll 48
  for (int i = 0; i < kProducts * kSumParts; ++i) parts[i / kSumParts][i % kSumParts] = splat(0);
  const int64_t whole = width - width % kSumLanes;
  const int64_t stretch = kAtOnce == kSumParts ? whole : kStretch;
  // Rows are too short for the hardware to follow, so fetch two tiles ahead, in order.
  const Stored* ahead = w + 2 * width * kOutputs;
  for (int64_t first = 0; first < whole; first += stretch) {
    const int64_t end = std::min(whole, first + stretch);
    for (int part = 0; part < kSumParts; part += kAtOnce) {
      Vector sums[kAtOnce][kProducts];
#pragma GCC unroll 24
      for (int i = 0; i < kAtOnce * kProducts; ++i)
        sums[i / kProducts][i % kProducts] = parts[i % kProducts][part + i / kProducts];
      for (int64_t k = first + part * kLanes; k < end; k += kSumLanes) {
        constexpr int64_t kRead = kAtOnce * kOutputs * kLanes;
        for (int64_t i = 0; i < kRead; i += 64 / sizeof(Stored)) __builtin_prefetch(ahead + i);
        ahead += kRead;
        for (int p = 0; p < kAtOnce; ++p) {
          Vector weights[kOutputs];
          for (int o = 0; o < kOutputs; ++o) weights[o] = load(rows[o] + k + p * kLanes);
          for (int t = 0; t < kTokens; ++t) {
            const Vector inputs = load(x + t * width + k + p * kLanes);
            Vector* own = sums[p] + t * kOutputs;
            for (int o = 0; o < kOutputs; ++o) own[o] = fma(weights[o], inputs, own[o]);
          }
        }
      }
#pragma GCC unroll 24
      for (int i = 0; i < kAtOnce * kProducts; ++i)
        parts[i % kProducts][part + i / kProducts] = sums[i / kProducts][i % kProducts];
    }
  }
  float totals[kProducts];
#pragma GCC unroll 24
  for (int i = 0; i < kProducts; ++i) totals[i] = sum_of_parts(parts[i]);
  for (int t = 0; t < kTokens; ++t) {
    for (int64_t o = 0; o < outputs; ++o) {
      float total = totals[t * kOutputs + o];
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

INGOT_KERNEL void multiply_block(const Tensor& input, const Tensor& weight, OutputBlock block,
                                 Tensor& output) {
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
  const auto compute = [&](const Projection& projection, OutputBlock block) {
    // A few rows of the weights at a time stay in the cache for all the tokens.
    constexpr int64_t kRows = 32;
    for (const int64_t end = block.first_output + block.outputs; block.first_output < end;
         block.first_output += kRows) {
      block.outputs = std::min(kRows, end - block.first_output);
      multiply(input, *projection.layer->weight.dense(), block, *projection.output);
    }
  };
  for_output_blocks(threads, projections, std::cref(compute));
}

}  // namespace ingot::cpu
#endif
