#pragma once

// CUDA's keywords and built-in functions, and those of kernels/ptx.cuh, for the host.

#include <cmath>
#include <cstdint>
#include <cstring>
#include <utility>

#include "runtime/cuda/shim/machine.h"

#define __global__
#define __device__
#define __launch_bounds__(...)
#define __shared__ static
#define INGOT_ARGUMENTS(Type) const Type&
#define INGOT_UNROLL(count) static_assert((count) > 0);

namespace ingot::cuda {

inline const shim::Index& threadIdx = shim::position.thread;
inline const shim::Index& blockIdx = shim::position.block;
inline const shim::Index& blockDim = shim::position.block_size;
inline const shim::Index& gridDim = shim::position.grid_size;

// The sanitizer checks these alignments, as the hardware does.
struct alignas(8) float2 {
  float x, y;
};
struct alignas(16) float4 {
  float x, y, z, w;
};
struct alignas(8) uint2 {
  uint32_t x, y;
};
struct alignas(16) uint4 {
  uint32_t x, y, z, w;
};

using shim::dynamic_shared_memory;

template <class T>
T from_lane(const T& own, unsigned lane) {
  T result;
  std::memcpy(&result, shim::exchange(&own, sizeof own) + lane * shim::kMostExchangedBytes,
              sizeof own);
  return result;
}

inline void __syncthreads() { shim::block_barrier(); }
inline void __syncwarp() { from_lane(0, 0); }

template <class T>
T __shfl_sync(unsigned /*all lanes*/, T value, int lane) {
  return from_lane(value, lane);
}

unsigned __ballot_sync(unsigned all_lanes, bool vote);
inline int __ffs(int bits) { return __builtin_ffs(bits); }

template <class T>
T __shfl_xor_sync(unsigned /*all lanes*/, T value, int bits) {
  return from_lane(value, threadIdx.x % 32 ^ bits);
}

template <class T>
T __shfl_up_sync(unsigned /*all lanes*/, T value, unsigned distance) {
  const unsigned lane = threadIdx.x % 32;
  return from_lane(value, lane >= distance ? lane - distance : lane);
}

template <class T>
T atomicAdd(T* total, T term) {
  return std::exchange(*total, *total + term);
}

inline float __expf(float x) { return std::exp(x); }
inline float __fdividef(float x, float y) { return x / y; }
uint32_t __byte_perm(uint32_t low, uint32_t high, uint32_t selectors);
inline uint32_t __funnelshift_r(uint32_t low, uint32_t high, uint32_t shift) {
  return static_cast<uint32_t>((uint64_t{high} << 32 | low) >> shift % 32);
}
int __dp4a(int a, int b, int sum);

inline constexpr bool kIsHopperOrLater = true;
inline constexpr bool kKernelsOverlap = true;
inline void let_next_kernel_start() {}
inline void wait_for_earlier_kernels() { shim::note_wait_for_earlier_kernels(); }
inline void scheduling_barrier() {}
// A hint must still point into an allocation.
void prefetch(const void* address);
inline void prefetch_near(const void* address) { prefetch(address); }

struct Barrier {
  uint32_t phases;  // That have ended.
  uint32_t count : 15;
  uint32_t pending : 15;
  // Whether a thread arrived with no fence since its last wait: in this phase, and in the last.
  bool lacks_fence : 1;
  bool lacked_fence : 1;
};
void fence_before_bulk_copies();
void initialize(Barrier* barrier, int count);
void arrive(Barrier* barrier);
// A wait that cannot end aborts the test, bounded or not.
void wait(Barrier* barrier, int parity, bool is_bounded);

// A copy spoils its target at once, and lands only when someone has waited for it. The test aborts
// if a phase's bulk copies are not the bytes that it expects, or if one follows a wait for readers
// with no fence between their reads and it.
inline constexpr bool kHasBulkCopies = true;
void expect_bytes(Barrier* barrier, int bytes);
void copy_in_bulk(uint8_t* target, const uint8_t* source, int bytes, bool read_once,
                  Barrier* barrier);
void copy_16_bytes(uint8_t* target, uintptr_t source);
void arrive_after_own_copies(Barrier* barrier);
void wait_for_own_copies();

inline constexpr bool kConvertsIntegersQuickly = false;
void mma_s8(int (&sums)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1);
void mma_f16(float (&sums)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1);
void mma_bf16(float (&sums)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1);
void load_matrices(uint32_t (&parts)[4], const uint16_t* row);
void load_transposed_matrices(uint32_t (&parts)[4], const uint16_t* row);

inline uint32_t mask_and_flip(uint32_t bits, uint32_t mask, uint32_t flips) {
  return (bits & mask) ^ flips;
}
inline float power_of_two(float exponent) { return exponent < -126 ? 0 : std::exp2(exponent); }
uint32_t f16_pair(float low, float high);
uint32_t bf16_pair(float low, float high);
float2 floats_of_f16_pair(uint32_t pair);
uint32_t f16_pair_fma(uint32_t a, uint32_t b, uint32_t c);
uint32_t f16_pair_of_e4m3(uint32_t bytes);
uint32_t e4m3_pair(float low, float high);

}  // namespace ingot::cuda
