#pragma once

// The instructions that kernels use beyond plain C++. The shim models each of them.

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include <cstdint>

#define INGOT_ARGUMENTS(Type) const __grid_constant__ Type
#define INGOT_PRAGMA(text) _Pragma(#text)
#define INGOT_UNROLL(count) INGOT_PRAGMA(unroll(count))

namespace ingot::cuda {

#if __CUDA_ARCH__ >= 900
inline constexpr bool kIsHopperOrLater = true;
#else
inline constexpr bool kIsHopperOrLater = false;
#endif

__device__ inline uint8_t* dynamic_shared_memory() {
  extern __shared__ __align__(128) uint8_t memory[];
  return memory;
}

__device__ inline uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

// From sm_90, a kernel may start while those before it still run. Until it has waited, it may read
// only weights and what the host has copied, and may write nothing. Every kernel must wait, since
// the next one waits for it alone.
inline constexpr bool kKernelsOverlap = kIsHopperOrLater;

__device__ inline void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

__device__ inline void wait_for_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// The assembler moves no instruction across this one, which only counts an event for profilers.
// Left alone, it starts a loop's loads and products so early that their results may not fit.
__device__ inline void scheduling_barrier() { asm volatile("pmevent 0;" ::: "memory"); }

// A hint that brings a line of memory into L2.
__device__ inline void prefetch(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

// The same into the processor's own L1, for what earlier kernels have finished writing.
__device__ inline void prefetch_near(const void* address) {
  asm volatile("prefetch.global.L1 [%0];" ::"l"(address));
}

// Orders this thread's accesses to shared memory before bulk copies that are started later.
__device__ inline void fence_before_bulk_copies() {
#if __CUDA_ARCH__ >= 900
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
#endif
}

// An mbarrier, in shared memory. A phase ends when `count` arrivals, and any bytes that it expects,
// have come.
struct Barrier {
  uint64_t state;
};

__device__ inline void initialize(Barrier* barrier, int count) {
  asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(shared_address(barrier)), "r"(count)
               : "memory");
  fence_before_bulk_copies();
}

__device__ inline void arrive(Barrier* barrier) {
  asm volatile(
      "{ .reg .b64 state; mbarrier.arrive.shared.b64 state, [%0]; }" ::"r"(shared_address(barrier))
      : "memory");
}

__device__ inline bool has_ended(Barrier* barrier, int parity) {
#if __CUDA_ARCH__ >= 900
#define INGOT_WAIT "try_wait"
#else
#define INGOT_WAIT "test_wait"
#endif
  uint32_t done;
  asm volatile("{ .reg .pred p; mbarrier." INGOT_WAIT
               ".parity.shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
               : "=r"(done)
               : "r"(shared_address(barrier)), "r"(parity)
               : "memory");
#undef INGOT_WAIT
  return done != 0;
}

// In units of 2^32 nanoseconds.
__device__ inline uint32_t coarse_time() {
  uint32_t time;
  asm volatile("mov.u32 %0, %%globaltimer_hi;" : "=r"(time));
  return time;
}

// Returns once the latest phase with this parity has ended. A bounded wait fails the launch after 4
// to 9 seconds.
__device__ inline void wait(Barrier* barrier, int parity, bool is_bounded) {
  if (has_ended(barrier, parity)) return;
  const uint32_t start = is_bounded ? coarse_time() : 0;
  while (!has_ended(barrier, parity)) {
    if (is_bounded && coarse_time() - start >= 2) __trap();
  }
}

// Copies from global to shared memory, which copies.cuh puts together. Addresses and sizes are
// multiples of 16.

#if __CUDA_ARCH__ >= 900
inline constexpr bool kHasBulkCopies = true;

__device__ inline void expect_bytes(Barrier* barrier, int bytes) {
  asm volatile("mbarrier.expect_tx.shared.b64 [%0], %1;" ::"r"(shared_address(barrier)), "r"(bytes)
               : "memory");
}

// The barrier counts the bytes as they land.
__device__ inline void copy_in_bulk(uint8_t* target, const uint8_t* source, int bytes,
                                    bool read_once, Barrier* barrier) {
  uint64_t policy;
  if (read_once) {
    asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
  } else {
    asm("createpolicy.fractional.L2::evict_normal.b64 %0;" : "=l"(policy));
  }
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint [%0], "
      "[%1], %2, [%3], %4;" ::"r"(shared_address(target)),
      "l"(source), "r"(bytes), "r"(shared_address(barrier)), "l"(policy)
      : "memory");
}
#else
inline constexpr bool kHasBulkCopies = false;

__device__ inline void expect_bytes(Barrier*, int) { __trap(); }
__device__ inline void copy_in_bulk(uint8_t*, const uint8_t*, int, bool, Barrier*) { __trap(); }
#endif

__device__ inline void copy_16_bytes(uint8_t* target, uintptr_t source) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(target)),
               "l"(source)
               : "memory");
}

// These two concern the thread's calls of copy_16_bytes().
__device__ inline void arrive_after_own_copies(Barrier* barrier) {
  asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(shared_address(barrier))
               : "memory");
}

__device__ inline void wait_for_own_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

// sm_80 turns integers into floats on a slower unit than later chips do.
#if __CUDA_ARCH__ >= 860
inline constexpr bool kConvertsIntegersQuickly = true;
#else
inline constexpr bool kConvertsIntegersQuickly = false;
#endif

// Tensor-core products of a warp, sums += a * b, in the PTX manual's fragment layouts. Lane 4g + t
// holds the sums of rows g and g + 8, in columns 2t and 2t + 1.

// m16n8k32.
__device__ inline void mma_s8(int (&sums)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
      "{%0,%1,%2,%3};"
      : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

// m16n8k16.
__device__ inline void mma_f16(float (&sums)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
      "{%0,%1,%2,%3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

__device__ inline void mma_bf16(float (&sums)[4], const uint32_t (&a)[4], uint32_t b0,
                                uint32_t b1) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
      "{%0,%1,%2,%3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

// ldmatrix: four 8 x 8 matrices in shared memory, of which lane 8i + r gives row r of matrix i.
__device__ inline void load_matrices(uint32_t (&parts)[4], const uint16_t* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(parts[0]), "=r"(parts[1]), "=r"(parts[2]), "=r"(parts[3])
               : "r"(shared_address(row))
               : "memory");
}

__device__ inline void load_transposed_matrices(uint32_t (&parts)[4], const uint16_t* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(parts[0]), "=r"(parts[1]), "=r"(parts[2]), "=r"(parts[3])
               : "r"(shared_address(row))
               : "memory");
}

// (bits & mask) ^ flips, in one instruction even where both are constants.
__device__ inline uint32_t mask_and_flip(uint32_t bits, uint32_t mask, uint32_t flips) {
  uint32_t result;
  asm("lop3.b32 %0, %1, %2, %3, 0x6A;" : "=r"(result) : "r"(bits), "r"(mask), "r"(flips));
  return result;
}

// Results under the least normal float are zero.
__device__ inline float power_of_two(float exponent) {
  float result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(exponent));
  return result;
}

// Pairs of small floats in one register, the first in the low half.

__device__ inline uint32_t f16_pair(float low, float high) {
  uint32_t pair;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

__device__ inline uint32_t bf16_pair(float low, float high) {
  uint32_t pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

__device__ inline float2 floats_of_f16_pair(uint32_t pair) {
  return __half22float2(reinterpret_cast<const __half2&>(pair));
}

__device__ inline uint32_t f16_pair_fma(uint32_t a, uint32_t b, uint32_t c) {
  uint32_t result;
  asm("fma.rn.f16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(c));
  return result;
}

// The E4M3 values are the two low bytes.
__device__ inline uint32_t f16_pair_of_e4m3(uint32_t bytes) {
  const __half2_raw pair = __nv_cvt_fp8x2_to_halfraw2(static_cast<uint16_t>(bytes), __NV_E4M3);
  return pair.x | uint32_t{pair.y} << 16;
}

__device__ inline uint32_t e4m3_pair(float low, float high) {
  return __nv_cvt_float2_to_fp8x2({low, high}, __NV_SATFINITE, __NV_E4M3);
}

}  // namespace ingot::cuda
