#pragma once

// The instructions that the integer kernels need, on vectors of INGOT_VECTOR_BITS. Everything has
// internal linkage, since each file that includes this is built for another instruction set.

#ifndef INGOT_EMULATED_INTRINSICS
#include <immintrin.h>
#endif

#include <cstdint>

#if INGOT_VECTOR_BITS == 512
#define INGOT_INTRINSIC(name) _mm512_##name
#define INGOT_BITWISE(name) _mm512_##name##_si512
#else
#define INGOT_INTRINSIC(name) _mm256_##name
#define INGOT_BITWISE(name) _mm256_##name##_si256
#endif

namespace ingot::cpu::x86 {

#if INGOT_VECTOR_BITS == 512
using Integers = __m512i;
using Floats = __m512;

static inline Floats load_f16(const void* values) {
  return _mm512_cvtph_ps(_mm256_loadu_si256(static_cast<const __m256i*>(values)));
}
static inline Floats load_e8m0(const void* values) {
  const __m256i words = _mm256_cvtepu8_epi16(_mm_loadu_si128(static_cast<const __m128i*>(values)));
  return _mm512_castsi512_ps(_mm512_slli_epi32(_mm512_cvtepu16_epi32(words), 23));
}
static inline Floats load_i8(const void* values) {
  return _mm512_cvtepi32_ps(
      _mm512_cvtepi8_epi32(_mm_loadu_si128(static_cast<const __m128i*>(values))));
}
static inline Integers repeat_table(const void* table) {
  return _mm512_broadcast_i32x4(_mm_load_si128(static_cast<const __m128i*>(table)));
}
#else
using Integers = __m256i;
using Floats = __m256;

static inline Floats load_f16(const void* values) {
  return _mm256_cvtph_ps(_mm_loadu_si128(static_cast<const __m128i*>(values)));
}
static inline Floats load_e8m0(const void* values) {
  return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu8_epi32(_mm_loadu_si64(values)), 23));
}
static inline Floats load_i8(const void* values) {
  return _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_loadu_si64(values)));
}
static inline Integers repeat_table(const void* table) {
  return _mm256_broadcastsi128_si256(_mm_load_si128(static_cast<const __m128i*>(table)));
}
#endif

constexpr int kLanes = INGOT_VECTOR_BITS / 32;
// A vector holds four columns of a strip of rows, which is a tile or half of one.
constexpr int kStripsPerTile = 16 / kLanes;

static inline Integers load(const uint8_t* bytes) {
  return INGOT_BITWISE(loadu)(reinterpret_cast<const Integers*>(bytes));
}
static inline void store(Integers vector, uint8_t* bytes) {
  INGOT_BITWISE(storeu)(reinterpret_cast<Integers*>(bytes), vector);
}
static inline Floats load(const float* values) { return INGOT_INTRINSIC(loadu_ps)(values); }
static inline void store(Floats vector, float* values) {
  INGOT_INTRINSIC(storeu_ps)(values, vector);
}

static inline Integers load_integers(const float* place) {
  return load(reinterpret_cast<const uint8_t*>(place));
}
static inline void store_integers(Integers vector, float* place) {
  store(vector, reinterpret_cast<uint8_t*>(place));
}

static inline Integers repeat(int32_t value) { return INGOT_INTRINSIC(set1_epi32)(value); }
static inline Integers repeat_four(const int8_t* codes) {
  int32_t four = 0;
  __builtin_memcpy(&four, codes, sizeof four);
  return repeat(four);
}

static inline Integers low_nibbles(Integers bytes) {
  return INGOT_BITWISE (and)(bytes, repeat(0x0F0F0F0F));
}
static inline Integers high_nibbles(Integers bytes) {
  return low_nibbles(INGOT_INTRINSIC(srli_epi16)(bytes, 4));
}
static inline Integers plus_128(Integers bytes) {
  return INGOT_BITWISE(xor)(bytes, INGOT_INTRINSIC(set1_epi8)(-128));
}
static inline Integers look_up(Integers table, Integers nibbles) {
  return INGOT_INTRINSIC(shuffle_epi8)(table, nibbles);
}
// (byte >> from << to) & mask, for a mask that lets in no bit of a neighbouring byte.
static inline Integers moved_bits(Integers bytes, int from, int to, uint8_t mask) {
  using Words = uint16_t __attribute__((vector_size(sizeof(Integers))));
  const auto words = reinterpret_cast<Words>(bytes);
  const Words moved = from > to ? words >> (from - to) : words << (to - from);
  return INGOT_BITWISE (and)(reinterpret_cast<Integers>(moved),
                             INGOT_INTRINSIC(set1_epi8)(static_cast<char>(mask)));
}
static inline Integers either(Integers left, Integers right) {
  return INGOT_BITWISE(or)(left, right);
}

static inline Integers plus(Integers left, Integers right) {
  return INGOT_INTRINSIC(add_epi32)(left, right);
}

static inline Floats times(Floats left, Floats right) {
  return INGOT_INTRINSIC(mul_ps)(left, right);
}
// total + values * factor, fused.
static inline Floats add_multiple(Floats total, Floats values, float factor) {
  return INGOT_INTRINSIC(fmadd_ps)(values, INGOT_INTRINSIC(set1_ps)(factor), total);
}

// total + float(sums) * (weight_scales * input_scale), with the last two operations fused.
static inline Floats add_scaled(Floats total, Integers sums, Floats weight_scales,
                                float input_scale) {
  const Floats scales =
      INGOT_INTRINSIC(mul_ps)(weight_scales, INGOT_INTRINSIC(set1_ps)(input_scale));
  return INGOT_INTRINSIC(fmadd_ps)(INGOT_INTRINSIC(cvtepi32_ps)(sums), scales, total);
}

// Stops the compiler from reordering a chain of sums, which would spill its terms.
static inline void pin([[maybe_unused]] Integers& sums) {
#ifndef INGOT_EMULATED_INTRINSICS
  asm("" : "+v"(sums));
#endif
}

// Makes the compiler forget what it has loaded through a pointer.
static inline void hide(const int8_t*& pointer) { asm volatile("" : "+r"(pointer)); }

// Adds products of unsigned and signed bytes: four to each 32-bit lane with VNNI, and otherwise two
// to each 16-bit lane.
static inline void add_products(Integers& sums, Integers weights, Integers inputs) {
#if !INGOT_VNNI
  sums = INGOT_INTRINSIC(add_epi16)(sums, INGOT_INTRINSIC(maddubs_epi16)(weights, inputs));
  pin(sums);
#elif INGOT_VECTOR_BITS == 512
  sums = _mm512_dpbusd_epi32(sums, weights, inputs);
#else
  sums = _mm256_dpbusd_avx_epi32(sums, weights, inputs);
#endif
}

// Adds each pair of 16-bit sums, times `worth`, to its 32-bit lane.
static inline void add_widened(Integers& sums, Integers pairs, int16_t worth) {
  sums = INGOT_INTRINSIC(add_epi32)(
      sums, INGOT_INTRINSIC(madd_epi16)(pairs, INGOT_INTRINSIC(set1_epi16)(worth)));
}

}  // namespace ingot::cpu::x86
