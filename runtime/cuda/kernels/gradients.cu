#include "runtime/cuda/kernels/elementwise.cuh"
#include "runtime/cuda/kernels/gradients.h"
#include "runtime/cuda/kernels/row_walk.cuh"

namespace ingot::cuda {
namespace {

__global__ __launch_bounds__(kElementThreads) void activation_gradient(
    INGOT_ARGUMENTS(ActivationGradient) a) {
  follow_earlier_kernels();
  const int64_t first = first_element();
  const Quad x = Quad::load(a.input, first, a.count);
  const Quad dy = Quad::load(a.output_gradient, first, a.count);
  const Quad factor = a.factor != nullptr ? Quad::load(a.factor, first, a.count) : Quad{1, 1, 1, 1};
  Quad dx;
  Quad d_factor;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const float s = sigmoid(a.sigmoid, x[i]);
    dx[i] =
        dy[i] * factor[i] * s *
        (1 + x[i] * (1 - s) * (a.sigmoid.linear + cubic_at(a.sigmoid, x[i], true) * x[i] * x[i]));
    d_factor[i] = dy[i] * x[i] * s;
  }
  dx.store(a.input_gradient, first, a.count);
  if (a.factor != nullptr) d_factor.store(a.factor_gradient, first, a.count);
}

__global__ __launch_bounds__(kMostRowThreads) void norm_gradient(INGOT_ARGUMENTS(NormGradient) a) {
  follow_earlier_kernels();
  const int64_t start = int64_t{blockIdx.x} * a.columns;
  const NormStatistics norm = norm_statistics(a.input + start, a.columns, a.centres, a.epsilon);
  if (thread_index() == 0)
    writable_at<float2>(a.statistics + 2 * blockIdx.x) = {norm.mean, norm.inverse};
  // Calls visit(first column, the normalized input, its gradient).
  const auto for_quads = [&](const auto& visit) {
    for (int first = 4 * thread_index(); first < a.columns; first += 4 * thread_count()) {
      Quad x = Quad::load(a.input + start, first, a.columns);
      Quad dx = Quad::load(a.output_gradient + start, first, a.columns);
      const Quad gain = Quad::load(a.gain, first, a.columns);
#pragma unroll
      for (int i = 0; i < 4; ++i) x[i] = (x[i] - norm.mean) * norm.inverse, dx[i] *= gain[i];
      visit(first, x, dx);
    }
  };
  float shift = 0;
  float along = 0;
  for_quads([&](int /*first*/, const Quad& x, const Quad& dx) {
#pragma unroll
    for (int i = 0; i < 4; ++i) shift += dx[i], along += dx[i] * x[i];
  });
  const auto width = static_cast<float>(a.columns);
  shift = a.centres ? reduce_block(shift, Sum()) / width : 0;
  along = reduce_block(along, Sum()) / width;
  for_quads([&](int first, const Quad& x, Quad dx) {
#pragma unroll
    for (int i = 0; i < 4; ++i) dx[i] = norm.inverse * (dx[i] - shift - x[i] * along);
    dx.store(a.input_gradient + start, first, a.columns);
  });
}

__global__ __launch_bounds__(kColumnThreads) void sum_columns(INGOT_ARGUMENTS(SumColumns) a) {
  constexpr int kAcross = kSummedColumns / 4;
  constexpr int kDown = kColumnThreads / kAcross;
  __shared__ float partials[kSummedColumns][kDown + 1];
  follow_earlier_kernels();
  const int own = thread_index() % kAcross * 4;
  const int first = static_cast<int>(blockIdx.x) * kSummedColumns;
  Quad sums = {};
#pragma unroll 2
  for (int64_t row = thread_index() / kAcross; row < a.rows; row += kDown) {
    Quad terms = Quad::load(a.values + row * a.columns, first + own, a.columns);
    if (a.norm_input != nullptr) {
      const Quad x = Quad::load(a.norm_input + row * a.columns, first + own, a.columns);
      const float2 norm = at<float2>(a.statistics + 2 * row);
#pragma unroll
      for (int i = 0; i < 4; ++i) terms[i] *= (x[i] - norm.x) * norm.y;
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) sums[i] += terms[i];
  }
#pragma unroll
  for (int i = 0; i < 4; ++i) partials[own + i][thread_index() / kAcross] = sums[i];
  __syncthreads();
  if (warp_index() >= kSummedColumns || first + warp_index() >= a.columns) return;
  float sum = 0;
  for (int i = lane_index(); i < kDown; i += kWarpSize) sum += partials[warp_index()][i];
  sum = reduce_lanes(sum, Sum());
  if (lane_index() == 0) a.sums[first + warp_index()] = sum;
}

__global__ __launch_bounds__(kElementThreads) void add_to_rows(INGOT_ARGUMENTS(AddToRows) a) {
  follow_earlier_kernels();
  const int first = static_cast<int>(blockIdx.y) * kElementsPerBlock + 4 * thread_index();
  float* target = a.table + int64_t{a.ids[a.order[a.starts[blockIdx.x]]]} * a.columns;
  Quad total = Quad::load(target, first, a.columns);
  for (int next = a.starts[blockIdx.x]; next < a.starts[blockIdx.x + 1]; ++next) {
    const Quad term = Quad::load(a.values + int64_t{a.order[next]} * a.columns, first, a.columns);
#pragma unroll
    for (int i = 0; i < 4; ++i) total[i] += term[i];
  }
  total.store(target, first, a.columns);
}

__global__ __launch_bounds__(kElementThreads) void scale_rows(INGOT_ARGUMENTS(ScaleRows) a) {
  follow_earlier_kernels();
  const int first = static_cast<int>(blockIdx.y) * kElementsPerBlock + 4 * thread_index();
  const int64_t start = int64_t{blockIdx.x} * a.columns;
  Quad x = Quad::load(a.input + start, first, a.columns);
#pragma unroll
  for (int i = 0; i < 4; ++i) x[i] *= a.factors[blockIdx.x];
  x.store(a.output + start, first, a.columns);
}

}  // namespace

Kernel<ActivationGradient> activation_gradient_kernel() {
  return kernel_of<ActivationGradient>(activation_gradient);
}
Kernel<NormGradient> norm_gradient_kernel() { return kernel_of<NormGradient>(norm_gradient); }
Kernel<SumColumns> sum_columns_kernel() { return kernel_of<SumColumns>(sum_columns); }
Kernel<AddToRows> add_to_rows_kernel() { return kernel_of<AddToRows>(add_to_rows); }
Kernel<ScaleRows> scale_rows_kernel() { return kernel_of<ScaleRows>(scale_rows); }

}  // namespace ingot::cuda
