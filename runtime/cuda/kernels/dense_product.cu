#include "runtime/cuda/kernels/common.cuh"
#include "runtime/cuda/kernels/dense_product.h"

namespace ingot::cuda {
namespace {

constexpr int kStride = kWarpSize * kOctet;

class RowSums {
 public:
  __device__ RowSums(const DenseProduct& a, int first_token)
      : a_(a),
        first_token_(first_token),
        tokens_(std::min(int{kDenseTokens}, a.tokens - first_token_)) {}

  __device__ void add(const Octet& weights, int first) {
#pragma unroll
    for (int token = 0; token < kDenseTokens; ++token) {
      if (token >= tokens_) break;
      const Octet x =
          Octet::load(a_.inputs + int64_t{first_token_ + token} * a_.columns, first, a_.columns);
#pragma unroll
      for (int i = 0; i < kOctet; ++i) sums_[token] = fmaf(weights[i], x[i], sums_[token]);
    }
  }

  __device__ void store(int64_t row) const {
#pragma unroll
    for (int token = 0; token < kDenseTokens; ++token) {
      if (token >= tokens_) break;
      const float sum = reduce_lanes(sums_[token], Sum());
      if (lane_index() == 0) a_.output[int64_t{first_token_ + token} * a_.rows + row] = sum;
    }
  }

 private:
  const DenseProduct& a_;
  int first_token_;
  int tokens_;
  float sums_[kDenseTokens] = {};
};

// With fewer blocks on a processor, too few loads are in flight to keep memory busy.
__global__ __launch_bounds__(kDenseRows* kWarpSize,
                             8) void dense_product(INGOT_ARGUMENTS(DenseProduct) a) {
  constexpr int kAtOnce = 4;  // Loads in flight.
  follow_earlier_kernels();
  const unsigned token_groups = (a.tokens + kDenseTokens - 1) / kDenseTokens;
  const int64_t row = int64_t{blockIdx.x / token_groups} * kDenseRows + warp_index();
  if (row >= a.rows) return;
  const int64_t start = row * a.columns;
  RowSums sums(a, static_cast<int>(blockIdx.x % token_groups) * kDenseTokens);
  int first = lane_index() * kOctet;
  if (const uint16_t* halves = static_cast<const uint16_t*>(a.weight) + start;
      a.weight_type != DType::kF32 && is_aligned(halves, 16)) {
    for (; first + (kAtOnce - 1) * kStride + kOctet <= a.columns; first += kAtOnce * kStride) {
      Octet::Pairs loaded[kAtOnce];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) loaded[i] = at<Octet::Pairs>(halves + first + i * kStride);
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i)
        sums.add(Octet::of_pairs(a.weight_type, loaded[i]), first + i * kStride);
    }
  }
  for (; first < a.columns; first += kStride)
    sums.add(Octet::load(a.weight_type, a.weight, start + first, start + a.columns), first);
  sums.store(row);
}

}  // namespace

Kernel<DenseProduct> dense_product_kernel() { return kernel_of<DenseProduct>(dense_product); }

}  // namespace ingot::cuda
