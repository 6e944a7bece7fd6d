#include "core/autograd/magnitudes.h"
#include "runtime/cuda/kernels/common.cuh"
#include "runtime/cuda/kernels/magnitudes.h"

namespace ingot::cuda {
namespace {

__global__ __launch_bounds__(kMagnitudeThreads) void count_magnitudes(
    INGOT_ARGUMENTS(CountMagnitudes) a) {
  constexpr int kBins = MagnitudeBins::kCount;
  __shared__ int32_t of_block[kBins];
  follow_earlier_kernels();
  for (int bin = thread_index(); bin < kBins; bin += kMagnitudeThreads) of_block[bin] = 0;
  __syncthreads();
  if (const int64_t channel = blockIdx.x * kMagnitudeThreads + thread_index();
      channel < a.channels) {
    uint32_t largest = 0;  // As bits, among which NaN is the largest.
    double sum = 0;
    for (int64_t row = 0; row < a.rows; ++row) {
      const float magnitude = std::abs(a.values[row * a.channels + channel]);
      largest = std::max(largest, std::bit_cast<uint32_t>(magnitude));
      sum += magnitude;
      atomicAdd(of_block + MagnitudeBins::of(magnitude), 1);
    }
    a.largest[channel] = std::bit_cast<float>(largest);
    a.sums[channel] = sum;
  }
  __syncthreads();
  for (int bin = thread_index(); bin < kBins; bin += kMagnitudeThreads) {
    if (of_block[bin] != 0) atomicAdd(a.histogram + bin, of_block[bin]);
  }
}

}  // namespace

Kernel<CountMagnitudes> count_magnitudes_kernel() {
  return kernel_of<CountMagnitudes>(count_magnitudes);
}

}  // namespace ingot::cuda
