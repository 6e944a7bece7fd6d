#include "runtime/cuda/kernels/common.cuh"
#include "runtime/cuda/kernels/recurrence.h"

namespace ingot::cuda {
namespace {

__device__ inline int64_t own_element() {
  return int64_t{blockIdx.x} * kColumnThreads + thread_index();
}

__device__ inline float logistic(float x) { return 1 / (1 + expf(-x)); }
__device__ inline float softplus(float x) { return fmaxf(x, 0) + log1pf(expf(-fabsf(x))); }

__global__ __launch_bounds__(kColumnThreads) void convolve(INGOT_ARGUMENTS(Convolve) a) {
  follow_earlier_kernels();
  const RecurrentSequence sequence = a.sequences[blockIdx.x];
  const int channel = static_cast<int>(blockIdx.y) * kColumnThreads + thread_index();
  if (channel >= a.channels) return;
  const int64_t width = a.channels;
  const int earlier = a.taps - 1;
  float* state = sequence.state + channel;
  // Of the state's rows followed by the new ones.
  const auto value_at = [&](int index) -> float {
    if (index >= earlier) return a.input[(sequence.first_row + index - earlier) * width + channel];
    return sequence.is_new ? 0 : state[index * width];
  };
  for (int row = 0; row < sequence.rows; ++row) {
    float sum = a.bias != nullptr ? a.bias[channel] : 0;
    for (int tap = 0; tap < a.taps; ++tap)
      sum = fmaf(a.weight[tap * width + channel], value_at(row + tap), sum);
    a.output[(sequence.first_row + row) * width + channel] = sum;
  }
  for (int i = 0; i < earlier; ++i) state[i * width] = value_at(sequence.rows + i);
}

__global__ __launch_bounds__(kColumnThreads) void delta_rule(INGOT_ARGUMENTS(DeltaRule) a) {
  follow_earlier_kernels();
  const RecurrentSequence sequence = a.sequences[blockIdx.x];
  const int head = static_cast<int>(blockIdx.y);
  const int column = static_cast<int>(blockIdx.z) * kColumnThreads + thread_index();
  float* state = sequence.state +
                 (int64_t{head} * gridDim.z + blockIdx.z) * a.key_size * kColumnThreads +
                 thread_index();
  for (int i = 0; sequence.is_new && i < a.key_size; ++i) state[i * kColumnThreads] = 0;
  if (column >= a.value_size) return;
  const int keys_width = a.key_heads * a.key_size;
  const int values_width = a.value_heads * a.value_size;
  const int place = head * a.value_size + column;
  const float rate = expf(a.log_rates[head]);
  for (int64_t row = sequence.first_row; row < sequence.first_row + sequence.rows; ++row) {
    const float* heads = a.heads + row * (2 * keys_width + values_width);
    const float* query = heads + head / (a.value_heads / a.key_heads) * a.key_size;
    const float* key = query + keys_width;
    float query_squares = 0;
    float key_squares = 0;
    float recalled = 0;
    for (int i = 0; i < a.key_size; ++i) {
      query_squares = fmaf(query[i], query[i], query_squares);
      key_squares = fmaf(key[i], key[i], key_squares);
      recalled = fmaf(key[i], state[i * kColumnThreads], recalled);
    }
    const float of_key = 1 / sqrtf(key_squares + a.epsilon);
    const int64_t own = row * a.value_heads + head;
    const float kept = expf(-rate * softplus(a.steps[own] + a.step_biases[head]));
    const float change = (heads[2 * keys_width + place] - kept * of_key * recalled) * of_key *
                         logistic(a.strengths[own]);
    float sum = 0;
    for (int i = 0; i < a.key_size; ++i) {
      const float updated = fmaf(key[i], change, kept * state[i * kColumnThreads]);
      state[i * kColumnThreads] = updated;
      sum = fmaf(query[i], updated, sum);
    }
    a.output[row * values_width + place] =
        sum / sqrtf((query_squares + a.epsilon) * static_cast<float>(a.key_size));
  }
}

__global__ __launch_bounds__(kColumnThreads) void slice(INGOT_ARGUMENTS(Slice) a) {
  follow_earlier_kernels();
  const int64_t i = own_element();
  if (i < a.count) a.output[i] = a.input[i / a.taken * a.period + i % a.taken];
}

__global__ __launch_bounds__(kColumnThreads) void gate(INGOT_ARGUMENTS(Gate) a) {
  follow_earlier_kernels();
  const int64_t i = own_element();
  if (i >= a.count) return;
  const float factor = a.gates[i / a.run];
  a.values[i] *= a.has_sigmoid ? logistic(factor) : factor;
}

}  // namespace

Kernel<Convolve> convolve_kernel() { return kernel_of<Convolve>(convolve); }
Kernel<DeltaRule> delta_rule_kernel() { return kernel_of<DeltaRule>(delta_rule); }
Kernel<Slice> slice_kernel() { return kernel_of<Slice>(slice); }
Kernel<Gate> gate_kernel() { return kernel_of<Gate>(gate); }

}  // namespace ingot::cuda
