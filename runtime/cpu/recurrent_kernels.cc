// A task takes some columns of one sequence through all of its rows, a token at a time. Each sum is
// one chain of multiply-adds in its own lane, so a prompt, single steps and training get the same
// bits. A chunked form of the delta rule would round otherwise than single steps do.

#include "runtime/cpu/recurrent_kernels.h"

#include <algorithm>
#include <cmath>

#include "runtime/cpu/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/cpu/recurrent_kernels.cc"
#include <hwy/foreach_target.h>

#include "runtime/cpu/simd_inl.h"

HWY_BEFORE_NAMESPACE();
namespace ingot::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kStrip = DeltaShape::kStrip;

HWY_NOINLINE Vector exp_of(Vector x) { return exp(x); }
float exp_of(float x) { return hn::GetLane(exp_of(splat(x))); }

// ln(1 + e) is 2 atanh(e / (2 + e)), whose series converges fast for an e of 1 or less.
float softplus(float x) {
  const float e = exp_of(-std::abs(x));
  const float z = e / (2 + e);
  float series = 0;
  for (int odd = 15; odd > 0; odd -= 2) series = series * (z * z) + 1 / static_cast<float>(odd);
  return std::max(x, 0.0f) + 2 * z * series;
}

HWY_NOINLINE float inverse_length(const float* values, int64_t count) {
  const float squares = sum_over(count, [&](int64_t i, Vector total) HWY_ATTR {
    const Vector x = load(values + i, count - i);
    return fma(x, x, total);
  });
  return 1 / std::sqrt(squares + DeltaShape::kEpsilon);
}

// One token's factors. The query's and the key's lengths are in them, so neither is normalized.
struct DeltaStep {
  const float* query;
  const float* key;
  float kept;
  float of_recalled;
  float of_change;
  float of_output;
};

// For kVectors of a strip's columns. `values` are theirs, and become their outputs.
constexpr int kVectors = HWY_NATIVE_FMA ? 4 : 1;
HWY_INLINE void step_columns(const DeltaStep& step, int64_t key_size, float* state, float* values) {
  Vector sums[kVectors];
  Vector changes[kVectors];
  for (Vector& sum : sums) sum = splat(0);
  for (int64_t i = 0; i < key_size; ++i) {
    for (int v = 0; v < kVectors; ++v)
      sums[v] = fma(splat(step.key[i]), load(state + i * kStrip + v * kLanes), sums[v]);
  }
  for (int v = 0; v < kVectors; ++v) {
    changes[v] = hn::Mul(fnma(splat(step.of_recalled), sums[v], load(values + v * kLanes)),
                         splat(step.of_change));
    sums[v] = splat(0);
  }
  const Vector kept = splat(step.kept);
  for (int64_t i = 0; i < key_size; ++i) {
    const Vector key = splat(step.key[i]);
    const Vector query = splat(step.query[i]);
    for (int v = 0; v < kVectors; ++v) {
      float* place = state + i * kStrip + v * kLanes;
      const Vector updated = fma(key, changes[v], hn::Mul(kept, load(place)));
      store(updated, place);
      sums[v] = fma(query, updated, sums[v]);
    }
  }
  for (int v = 0; v < kVectors; ++v)
    store(hn::Mul(sums[v], splat(step.of_output)), values + v * kLanes);
}

// `strip` counts those of all the heads.
INGOT_KERNEL void delta_strip(const DeltaShape& shape, const RecurrentWeights& decay,
                              const DeltaInputs& inputs, const SequenceRows& rows, int64_t strip,
                              Tensor& output) {
  const int64_t head = strip / shape.strips();
  const int64_t first = strip % shape.strips() * kStrip;
  const int64_t count = std::min(kStrip, shape.value_size - first);
  float* state = rows.state->row(strip);
  if (rows.first_position == 0) std::fill_n(state, shape.key_size * kStrip, 0.0f);
  const float rate = exp_of(decay.weight.data()[head]);
  for (int64_t row = rows.first_row; row < rows.first_row + rows.rows; ++row) {
    const float* heads = inputs.heads.row(row);
    const float* query = heads + shape.query_column(head);
    const float* key = heads + shape.key_column(head);
    const float of_key = inverse_length(key, shape.key_size);
    const float kept =
        exp_of(-rate * softplus(inputs.steps.row(row)[head] + decay.bias.data()[head]));
    const DeltaStep step = {
        query,
        key,
        kept,
        kept * of_key,
        of_key / (1 + exp_of(-inputs.strengths.row(row)[head])),
        inverse_length(query, shape.key_size) / std::sqrt(static_cast<float>(shape.key_size))};
    alignas(64) float values[kStrip] = {};
    std::copy_n(heads + shape.value_column(head) + first, count, values);
    for (int64_t at = 0; at < count; at += kVectors * kLanes)
      step_columns(step, shape.key_size, state + at, values + at);
    std::copy_n(values, count, output.row(row) + head * shape.value_size + first);
  }
}

// For `count` channels from `first` on.
INGOT_KERNEL void convolve_channels(const RecurrentWeights& weights, const Tensor& input,
                                    const SequenceRows& rows, int64_t first, int64_t count,
                                    Tensor& output) {
  const int64_t width = input.columns();
  const int64_t earlier = weights.weight.rows() - 1;
  const float* taps = weights.weight.data() + first;
  const float* bias = weights.bias ? weights.bias.data() + first : nullptr;
  const float* inputs = input.row(rows.first_row) + first;
  float* state = rows.state->data() + first;
  // Of the state's rows followed by the new ones.
  const auto row_at = [&](int64_t index) {
    return index < earlier ? state + index * width : inputs + (index - earlier) * width;
  };
  for (int64_t i = 0; rows.first_position == 0 && i < earlier; ++i)
    std::fill_n(state + i * width, count, 0.0f);
  for (int64_t row = 0; row < rows.rows; ++row) {
    float* sums = output.row(rows.first_row + row) + first;
    for (int64_t i = 0; i < count; i += kLanes) {
      const int64_t left = count - i;
      Vector sum = bias != nullptr ? load(bias + i, left) : splat(0);
      for (int64_t tap = 0; tap <= earlier; ++tap)
        sum = fma(load(taps + tap * width + i, left), load(row_at(row + tap) + i, left), sum);
      store(sum, sums + i, left);
    }
  }
  for (int64_t i = 0; rows.rows > 0 && i < earlier; ++i)
    std::copy_n(row_at(rows.rows + i), count, state + i * width);
}

// A single gate serves all the values; otherwise each has its own.
INGOT_KERNEL void gate_values(Gating gating, const float* gates, bool is_single, int64_t count,
                              float* values) {
  for (int64_t i = 0; i < count; i += kLanes) {
    Vector factor = is_single ? splat(*gates) : load(gates + i, count - i);
    if (gating == Gating::kSigmoid)
      factor = hn::Div(splat(1), hn::Add(splat(1), exp_of(hn::Neg(factor))));
    store(hn::Mul(load(values + i, count - i), factor), values + i, count - i);
  }
}

}  // namespace
}  // namespace ingot::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ingot::cpu {

void convolve(Isa isa, ThreadPool& threads, const RecurrentWeights& weights, const Tensor& input,
              std::span<const SequenceRows> sequences, Tensor& output) {
  constexpr int64_t kChannelsPerTask = 512;
  const auto kernel = INGOT_FOR_ISA(isa, convolve_channels);
  const int64_t parts = ceil_div(input.columns(), kChannelsPerTask);
  const int64_t tasks = std::ssize(sequences) * parts;
  threads.for_ranges(tasks, input.size() / tasks, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t first = task % parts * kChannelsPerTask;
      kernel(weights, input, sequences[task / parts], first,
             std::min(kChannelsPerTask, input.columns() - first), output);
    }
  });
}

void delta_rule(Isa isa, ThreadPool& threads, const DeltaShape& shape,
                const RecurrentWeights& decay, const DeltaInputs& inputs,
                std::span<const SequenceRows> sequences, Tensor& output) {
  const auto kernel = INGOT_FOR_ISA(isa, delta_strip);
  const int64_t strips = shape.value_heads * shape.strips();
  threads.for_each(std::ssize(sequences) * strips, [&](int64_t task) {
    kernel(shape, decay, inputs, sequences[task / strips], task % strips, output);
  });
}

void gate(Isa isa, ThreadPool& threads, Gating gating, const Tensor& gates, Tensor& values) {
  const auto kernel = INGOT_FOR_ISA(isa, gate_values);
  const int64_t run = values.size() / gates.size();
  threads.for_ranges(gates.size(), run, [&](int64_t begin, int64_t end) {
    if (run == 1)
      return kernel(gating, gates.data() + begin, false, end - begin, values.data() + begin);
    for (int64_t i = begin; i < end; ++i)
      kernel(gating, gates.data() + i, true, run, values.data() + i * run);
  });
}

}  // namespace ingot::cpu
#endif
