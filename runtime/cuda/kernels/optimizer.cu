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

__device__ inline float from_bf16(uint16_t bits) { return floats_of_bf16_pair(bits).x; }

__global__ __launch_bounds__(kElementThreads) void squares_by_margin(
    INGOT_ARGUMENTS(SquaresByMargin) a) {
  follow_earlier_kernels();
  const int first_row = static_cast<int>(blockIdx.x) * kSquaredRows;
  const int end_row = std::min(first_row + kSquaredRows, a.rows);
  const int first_column = static_cast<int>(blockIdx.y) * kElementThreads;
  const int end_column = std::min(first_column + kElementThreads, a.columns);
  const auto square = [&](int64_t row, int column) {
    const int64_t place = row * a.columns + column;
    const float value = a.type == DType::kF32
                            ? static_cast<const float*>(a.values)[place]
                            : from_bf16(static_cast<const uint16_t*>(a.values)[place]);
    return value * value;
  };
  for (int row = first_row + warp_index(); row < end_row; row += kElementThreads / kWarpSize) {
    float sum = 0;
    for (int column = first_column + lane_index(); column < end_column; column += kWarpSize)
      sum += square(row, column);
    sum = reduce_lanes(sum, Sum());
    if (lane_index() == 0) a.of_rows[int64_t{blockIdx.y} * a.rows + row] = sum;
  }
  const int column = first_column + thread_index();
  if (column >= end_column) return;
  float sum = 0;
  for (int row = first_row; row < end_row; ++row) sum += square(row, column);
  a.of_columns[int64_t{blockIdx.x} * a.columns + column] = sum;
}

__global__ __launch_bounds__(kElementThreads) void lean_step(INGOT_ARGUMENTS(LeanStep) a) {
  follow_earlier_kernels();
  const int64_t row = blockIdx.x;
  const int column = static_cast<int>(blockIdx.y) * kElementThreads + thread_index();
  if (column >= a.columns) return;
  const int64_t place = row * a.columns + column;
  const float rate = a.rates == nullptr
                         ? 1
                         : a.rates[row * ((a.columns + a.group_length - 1) / a.group_length) +
                                   column / a.group_length];
  a.update.apply(from_bf16(a.gradient[place]) * a.of_rows[row] * a.of_columns[column], rate,
                 static_cast<uint32_t>(place), a.mean[place], a.value[place]);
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
Kernel<SquaresByMargin> squares_by_margin_kernel() {
  return kernel_of<SquaresByMargin>(squares_by_margin);
}
Kernel<LeanStep> lean_step_kernel() { return kernel_of<LeanStep>(lean_step); }
Kernel<MergeAdapters> merge_adapters_kernel() { return kernel_of<MergeAdapters>(merge_adapters); }

}  // namespace ingot::cuda
