#include "runtime/cuda/kernels/elementwise.cuh"
#include "runtime/cuda/kernels/optimizer.h"

namespace ingot::cuda {
namespace {

__global__ __launch_bounds__(kElementThreads) void sum_squares(INGOT_ARGUMENTS(SumSquares) a) {
  follow_earlier_kernels();
  double sum = 0;
  for (int64_t first = first_element(); first < a.count;
       first += int64_t{gridDim.x} * kElementsPerBlock) {
    const Quad x = Quad::load(a.values, first, a.count);
    sum += (x[0] * x[0] + x[1] * x[1]) + (x[2] * x[2] + x[3] * x[3]);
  }
  sum = reduce_block(sum, Sum());
  if (thread_index() == 0) a.partials[blockIdx.x] = sum;
}

__device__ inline float rate_at(const AdamWStep& a, int64_t element) {
  if (a.rates == nullptr || element >= a.count) return 1;
  const int64_t row = element / a.columns;
  const int groups = (a.columns + a.group_length - 1) / a.group_length;
  return a.rates[row * groups + static_cast<int>(element - row * a.columns) / a.group_length];
}

__global__ __launch_bounds__(kElementThreads) void adamw(INGOT_ARGUMENTS(AdamWStep) a) {
  follow_earlier_kernels();
  const int64_t first = first_element();
  const Quad gradient = Quad::load(a.gradient, first, a.count);
  Quad mean = Quad::load(a.mean, first, a.count);
  Quad mean_square = Quad::load(a.mean_square, first, a.count);
  Quad value = Quad::load(a.value, first, a.count);
#pragma unroll
  for (int i = 0; i < 4; ++i)
    a.update.scaled(rate_at(a, first + i)).apply(gradient[i], mean[i], mean_square[i], value[i]);
  mean.store(a.mean, first, a.count);
  mean_square.store(a.mean_square, first, a.count);
  value.store(a.value, first, a.count);
}

__global__ __launch_bounds__(kElementThreads) void merge_adapters(INGOT_ARGUMENTS(MergeAdapters)
                                                                      a) {
  follow_earlier_kernels();
  const int64_t row = blockIdx.x;
  const int64_t column = int64_t{blockIdx.y} * kElementThreads + thread_index();
  if (column >= a.columns) return;
  float total = a.base[row * a.columns + column];
  for (int64_t i = 0; i < a.rank; ++i)
    total += a.up[row * a.rank + i] * a.down[i * a.columns + column];
  a.merged[row * a.columns + column] = total;
}

}  // namespace

Kernel<SumSquares> sum_squares_kernel() { return kernel_of<SumSquares>(sum_squares); }
Kernel<AdamWStep> adamw_kernel() { return kernel_of<AdamWStep>(adamw); }
Kernel<MergeAdapters> merge_adapters_kernel() { return kernel_of<MergeAdapters>(merge_adapters); }

}  // namespace ingot::cuda
