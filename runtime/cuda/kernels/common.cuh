#pragma once

// What most kernels need: loads and stores of runs of values, and reductions in a fixed order.

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

#include "core/activation.h"
#include "core/arithmetic.h"
#include "core/dtype.h"
#include "runtime/cuda/kernels/kernel.h"

#ifdef __CUDACC__
#include "runtime/cuda/kernels/ptx.cuh"
#else
#include "runtime/cuda/shim/instructions.h"
#endif

namespace ingot::cuda {

inline constexpr unsigned kAllLanes = 0xFFFFFFFF;

template <class Arguments, class Parameter>
Kernel<Arguments> kernel_of(void (*entry)(Parameter)) {
  static_assert(std::is_same_v<Arguments, std::remove_cvref_t<Parameter>>);
  return {reinterpret_cast<const void*>(entry)};
}

__device__ inline int thread_index() { return static_cast<int>(threadIdx.x); }
__device__ inline int thread_count() { return static_cast<int>(blockDim.x); }
__device__ inline int lane_index() { return static_cast<int>(threadIdx.x % kWarpSize); }
__device__ inline int warp_index() { return static_cast<int>(threadIdx.x / kWarpSize); }
// The same, when every lane asks. The compiler then knows that a branch on it takes the whole warp,
// and keeps what follows from it in registers that the lanes share.
__device__ inline int uniform_warp_index() { return __shfl_sync(kAllLanes, warp_index(), 0); }
__device__ inline int warp_count() { return static_cast<int>(blockDim.x / kWarpSize); }

// How a kernel starts, unless it has something to fetch while it waits.
__device__ inline void follow_earlier_kernels() {
  let_next_kernel_start();
  wait_for_earlier_kernels();
}

template <class T>
__device__ inline const T& at(const void* address) {
  return *static_cast<const T*>(address);
}

template <class T>
__device__ inline T& writable_at(void* address) {
  return *static_cast<T*>(address);
}

__device__ inline bool is_aligned(const void* address, int bytes) {
  return reinterpret_cast<uintptr_t>(address) % bytes == 0;
}

__device__ inline float2 floats_of_bf16_pair(uint32_t pair) {
  return {std::bit_cast<float>(pair << 16), std::bit_cast<float>(pair & 0xFFFF0000)};
}

// `type` is f16 or bf16.
__device__ inline uint32_t pair_of(DType type, float low, float high) {
  return type == DType::kF16 ? f16_pair(low, high) : bf16_pair(low, high);
}

__device__ inline float2 floats_of(DType type, uint32_t pair) {
  return type == DType::kF16 ? floats_of_f16_pair(pair) : floats_of_bf16_pair(pair);
}

// Consecutive values in registers. Of an array that has `size` elements of a float type, those from
// `first` are read or written; any past its end read as zero. Nothing needs to be aligned.
template <int kCount>
struct Run {
  float values[kCount];

  __device__ float& operator[](int i) { return values[i]; }
  __device__ float operator[](int i) const { return values[i]; }

  __device__ static Run load(const float* array, int64_t first, int64_t size) {
    Run run;
    if (first + kCount <= size && is_aligned(array + first, 16)) {
#pragma unroll
      for (int i = 0; i < kCount; i += 4) {
        const float4 four = at<float4>(array + first + i);
        run[i] = four.x, run[i + 1] = four.y, run[i + 2] = four.z, run[i + 3] = four.w;
      }
    } else {
#pragma unroll
      for (int i = 0; i < kCount; ++i) run[i] = first + i < size ? array[first + i] : 0;
    }
    return run;
  }

  __device__ void store(float* array, int64_t first, int64_t size) const {
    if (first + kCount <= size && is_aligned(array + first, 16)) {
#pragma unroll
      for (int i = 0; i < kCount; i += 4) {
        writable_at<float4>(array + first + i) = {values[i], values[i + 1], values[i + 2],
                                                  values[i + 3]};
      }
    } else {
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        if (first + i < size) array[first + i] = values[i];
      }
    }
  }

  __device__ static Run load(DType type, const void* array, int64_t first, int64_t size) {
    if (type == DType::kF32) return load(static_cast<const float*>(array), first, size);
    const uint16_t* halves = static_cast<const uint16_t*>(array) + first;
    Pairs pairs;
    if (first + kCount <= size && is_aligned(halves, sizeof(Pairs))) {
      pairs = at<Pairs>(halves);
    } else {
      const auto half = [&](int i) -> uint32_t { return first + i < size ? halves[i] : 0; };
#pragma unroll
      for (int i = 0; i < kCount; i += 2) pairs.words[i / 2] = half(i) | half(i + 1) << 16;
    }
    return of_pairs(type, pairs);
  }

  __device__ void store(DType type, void* array, int64_t first, int64_t size) const {
    if (type == DType::kF32) return store(static_cast<float*>(array), first, size);
    uint16_t* halves = static_cast<uint16_t*>(array) + first;
    const Pairs pairs = to_pairs(type);
    if (first + kCount <= size && is_aligned(halves, sizeof(Pairs))) {
      writable_at<Pairs>(halves) = pairs;
      return;
    }
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if (first + i < size) halves[i] = static_cast<uint16_t>(pairs.words[i / 2] >> (i % 2 * 16));
    }
  }

  struct alignas(2 * kCount) Pairs {
    uint32_t words[kCount / 2];
  };

  __device__ static Run of_pairs(DType type, const Pairs& pairs) {
    Run run;
#pragma unroll
    for (int i = 0; i < kCount; i += 2) {
      const float2 two = floats_of(type, pairs.words[i / 2]);
      run[i] = two.x, run[i + 1] = two.y;
    }
    return run;
  }

  __device__ Pairs to_pairs(DType type) const {
    Pairs pairs;
#pragma unroll
    for (int i = 0; i < kCount; i += 2)
      pairs.words[i / 2] = pair_of(type, values[i], values[i + 1]);
    return pairs;
  }
};

using Quad = Run<4>;
using Octet = Run<kOctet>;

// Calls visit(index, value) for this thread's share of an array that the block walks. The share
// follows the array's alignment.
template <class Visit>
__device__ inline void for_elements(const float* array, int size, const Visit& visit) {
  const int whole = is_aligned(array, 16) ? size / 4 * 4 : 0;
#pragma unroll 4
  for (int i = 4 * thread_index(); i < whole; i += 4 * thread_count()) {
    const float4 four = at<float4>(array + i);
    visit(i, four.x), visit(i + 1, four.y), visit(i + 2, four.z), visit(i + 3, four.w);
  }
#pragma unroll 4
  for (int i = whole + thread_index(); i < size; i += thread_count()) visit(i, array[i]);
}

struct Sum {
  template <class T>
  __device__ T operator()(T a, T b) const {
    return a + b;
  }
};

struct Largest {
  __device__ float operator()(float a, float b) const { return fmaxf(a, b); }
  template <class T>
  __device__ T operator()(T a, T b) const {
    return a > b ? a : b;
  }
};

// Over each `lanes` neighbours. Every lane gets the same bits.
template <class T, class Operation>
__device__ inline T reduce_lanes(T value, Operation combine, int lanes = kWarpSize) {
#pragma unroll
  for (int step = 1; step < lanes; step *= 2)
    value = combine(value, __shfl_xor_sync(kAllLanes, value, step));
  return value;
}

// Over the block, whose every thread calls it and gets the same bits.
template <class T, class Operation>
__device__ inline T reduce_block(T value, Operation combine, T identity = {}) {
  __shared__ T of_warps[kWarpSize];
  value = reduce_lanes(value, combine);
  __syncthreads();
  if (lane_index() == 0) of_warps[warp_index()] = value;
  __syncthreads();
  return reduce_lanes(lane_index() < warp_count() ? of_warps[lane_index()] : identity, combine);
}

__device__ inline float sigmoid(SigmoidArgument argument, float x) {
  return __fdividef(1, 1 + __expf(-x * (argument.linear + cubic_at(argument, x, false) * x * x)));
}

// Element i of a head once its first `size` are rotated. `rotation` holds size / 2 cosines and then
// as many sines, or is null; `direction` is 1, or -1 to undo it.
__device__ inline float rotated(const float* head, int size, const float* rotation, int i,
                                float direction = 1) {
  // With no branch, the loads for several elements are in flight together.
  const bool turns = rotation != nullptr && i < size;
  const int half = size / 2;
  const int pair = i < half ? i : i - half;
  const float own = head[i];
  const float other = turns ? head[i < half ? i + half : pair] : 0;
  const float cosine = turns ? rotation[pair] : 0;
  const float sine = turns ? rotation[half + pair] : 0;
  return turns ? own * cosine + other * ((i < half ? -direction : direction) * sine) : own;
}

}  // namespace ingot::cuda
