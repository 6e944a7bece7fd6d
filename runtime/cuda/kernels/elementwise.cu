#include "runtime/cuda/kernels/elementwise.cuh"

namespace ingot::cuda {
namespace {

__global__ __launch_bounds__(kElementThreads) void convert(INGOT_ARGUMENTS(Convert) a) {
  follow_earlier_kernels();
  Quad::load(a.source_type, a.source, first_element(), a.count)
      .store(a.target_type, a.target, first_element(), a.count);
}

__global__ __launch_bounds__(kElementThreads) void combine(INGOT_ARGUMENTS(Combine) a) {
  follow_earlier_kernels();
  const int64_t first = first_element();
  Quad x = Quad::load(a.left, first, a.count);
  Quad y = {};
  if (a.period == a.count) {
    y = Quad::load(a.right, first, a.count);
  } else if (a.period != 0) {
#pragma unroll
    for (int i = 0; i < 4; ++i) y[i] = a.right[(first + i) % a.period];
  }
#pragma unroll
  for (int i = 0; i < 4; ++i)
    x[i] = a.period == 0 ? x[i] * a.left_factor : x[i] * a.left_factor + y[i] * a.right_factor;
  x.store(a.output, first, a.count);
}

__global__ __launch_bounds__(kElementThreads) void soft_cap(INGOT_ARGUMENTS(SoftCap) a) {
  follow_earlier_kernels();
  Quad x = Quad::load(a.values, first_element(), a.count);
#pragma unroll
  for (int i = 0; i < 4; ++i) x[i] = a.limit * tanhf(x[i] / a.limit);
  x.store(a.values, first_element(), a.count);
}

__global__ __launch_bounds__(kElementThreads) void rotate(INGOT_ARGUMENTS(Rotate) a) {
  follow_earlier_kernels();
  const int half = a.rotated_size / 2;
  const float* rotation = a.rotations + int64_t{blockIdx.x} * a.rotated_size;
  for (int pair = thread_index(); pair < a.columns / a.head_size * half; pair += kElementThreads) {
    float* head = a.heads + int64_t{blockIdx.x} * a.columns + pair / half * a.head_size;
    const int i = pair % half;
    const float first = rotated(head, a.rotated_size, rotation, i, a.direction);
    head[half + i] = rotated(head, a.rotated_size, rotation, half + i, a.direction);
    head[i] = first;
  }
}

}  // namespace

Kernel<Convert> convert_kernel() { return kernel_of<Convert>(convert); }
Kernel<Combine> combine_kernel() { return kernel_of<Combine>(combine); }
Kernel<SoftCap> soft_cap_kernel() { return kernel_of<SoftCap>(soft_cap); }
Kernel<Rotate> rotate_kernel() { return kernel_of<Rotate>(rotate); }

}  // namespace ingot::cuda
