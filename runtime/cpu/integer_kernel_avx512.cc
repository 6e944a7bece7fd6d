// One vector holds a line of a tile, and vpdpbusd multiplies it by four input codes. Six tokens by
// two tiles fill the 32 registers: 12 integer sums, 12 float sums, and the weights.

#ifndef INGOT_EMULATED_INTRINSICS
#include <immintrin.h>
#endif

#include "runtime/cpu/integer_kernel.h"

namespace ingot::cpu {
namespace {

constexpr int kMostTokens = 6;
constexpr int64_t kPrefetchBytes = 2048;

__m512i broadcast_four(const int8_t* codes) {
  int32_t four = 0;
  __builtin_memcpy(&four, codes, sizeof four);
  return _mm512_set1_epi32(four);
}

template <Codes kCodes>
__m512i low_nibbles(__m512i bytes) {
  const __m512i nibbles = _mm512_and_si512(bytes, _mm512_set1_epi8(0x0F));
  if constexpr (kCodes != Codes::kE2m1) return nibbles;
  const __m128i table = _mm_load_si128(reinterpret_cast<const __m128i*>(kBiasedE2m1));
  return _mm512_shuffle_epi8(_mm512_broadcast_i32x4(table), nibbles);
}

template <int kTokens, int kTiles>
void add_products(const __m512i (&weights)[kTiles], const int8_t* x, int64_t x_stride,
                  __m512i (&sums)[kTokens][kTiles]) {
  for (int t = 0; t < kTokens; ++t) {
    const __m512i inputs = broadcast_four(x + t * x_stride);
    for (int i = 0; i < kTiles; ++i)
      sums[t][i] = _mm512_dpbusd_epi32(sums[t][i], weights[i], inputs);
  }
}

template <Codes kCodes, int kTokens, int kTiles>
void add_block(const uint8_t* lines, int64_t tile_stride, const int8_t* x, int64_t x_stride,
               __m512i (&sums)[kTokens][kTiles]) {
#pragma GCC unroll 8
  for (int line = 0; line < kLinesPerBlock<kCodes>; ++line) {
    __m512i bytes[kTiles];
    __m512i weights[kTiles];
    for (int i = 0; i < kTiles; ++i) {
      const uint8_t* address = lines + i * tile_stride + line * 64;
      if constexpr (kTokens == 1) __builtin_prefetch(address + kPrefetchBytes);
      bytes[i] = _mm512_loadu_si512(address);
      weights[i] = kCodes != Codes::kInt8 ? low_nibbles<kCodes>(bytes[i])
                                          : _mm512_xor_si512(bytes[i], _mm512_set1_epi8(-128));
    }
    add_products(weights, x + line * (32 / kLinesPerBlock<kCodes>), x_stride, sums);
    if constexpr (kCodes != Codes::kInt8) {
      for (int i = 0; i < kTiles; ++i) {
        weights[i] = low_nibbles<kCodes>(_mm512_srli_epi16(bytes[i], 4));
      }
      add_products(weights, x + line * 8 + 4, x_stride, sums);
    }
  }
}

template <Codes kCodes>
__m512 load_scales(const IntegerProduct& p, int64_t tile, int64_t span) {
  const int64_t group = tile * p.groups + (span >> p.group_shift);
  if constexpr (kCodes == Codes::kE2m1) {
    const __m128i exponents = _mm_loadu_si128(static_cast<const __m128i*>(p.scales) + group);
    const __m512i widened = _mm512_cvtepu16_epi32(_mm256_cvtepu8_epi16(exponents));
    return _mm512_castsi512_ps(_mm512_slli_epi32(widened, 23));
  }
  if (p.scale_bytes == 4) return _mm512_loadu_ps(static_cast<const float*>(p.scales) + group * 16);
  return _mm512_cvtph_ps(_mm256_loadu_si256(static_cast<const __m256i*>(p.scales) + group));
}

template <Codes kCodes, int kTiles, int kTokens>
[[gnu::flatten, gnu::noinline]] void multiply_tiles(const IntegerProduct& p, int64_t tile,
                                                    int64_t token) {
  const int64_t tile_stride = p.blocks * kLinesPerBlock<kCodes> * 64;
  const uint8_t* lines = p.codes + tile * tile_stride;
  const int8_t* x = p.inputs + token * p.blocks * 32;
  const InputSpan* inputs = p.input_spans + token * p.spans;
  __m512 y[kTokens][kTiles] = {};
  for (int64_t span = 0, block = 0; span < p.spans; ++span) {
    __m512i sums[kTokens][kTiles];
    for (int t = 0; t < kTokens; ++t) {
      for (int i = 0; i < kTiles; ++i) {
        sums[t][i] = _mm512_set1_epi32(inputs[t * p.spans + span].offset);
      }
    }
    do {
      add_block<kCodes>(lines + block * kLinesPerBlock<kCodes> * 64, tile_stride, x + block * 32,
                        p.blocks * 32, sums);
      ++block;
    } while (block < p.blocks && block < (span + 1) * p.blocks_per_span);
    for (int i = 0; i < kTiles; ++i) {
      const __m512 scales = load_scales<kCodes>(p, tile + i, span);
      for (int t = 0; t < kTokens; ++t) {
        const __m512 input_scale = _mm512_set1_ps(inputs[t * p.spans + span].scale);
        y[t][i] = _mm512_fmadd_ps(_mm512_cvtepi32_ps(sums[t][i]),
                                  _mm512_mul_ps(scales, input_scale), y[t][i]);
      }
    }
  }
  for (int t = 0; t < kTokens; ++t) {
    for (int i = 0; i < kTiles; ++i) {
      _mm512_storeu_ps(p.output + (token + t) * p.output_stride + (tile + i) * 16, y[t][i]);
    }
  }
}

template <Codes kCodes, int kTiles, int kTokens = kMostTokens>
void multiply_tokens(const IntegerProduct& p, int64_t tile, int64_t token) {
  for (; token + kTokens <= p.tokens; token += kTokens) {
    multiply_tiles<kCodes, kTiles, kTokens>(p, tile, token);
  }
  if constexpr (kTokens > 1) multiply_tokens<kCodes, kTiles, kTokens / 2>(p, tile, token);
}

template <Codes kCodes>
void multiply(const IntegerProduct& p) {
  int64_t tile = 0;
  for (; tile + 2 <= p.tiles; tile += 2) multiply_tokens<kCodes, 2>(p, tile, 0);
  if (tile < p.tiles) multiply_tokens<kCodes, 1>(p, tile, 0);
}

}  // namespace

void multiply_avx512_vnni(const IntegerProduct& product) {
  if (product.kind == Codes::kInt4) return multiply<Codes::kInt4>(product);
  if (product.kind == Codes::kInt8) return multiply<Codes::kInt8>(product);
  multiply<Codes::kE2m1>(product);
}

}  // namespace ingot::cpu
