// AVX2 has no exact dot product of bytes: vpmaddubsw adds pairs of products into 16 bits, and
// saturates. With weights of 4 bits, a whole block fits: 16 products of at most 15 * 128. So int8
// weights are multiplied as two nibbles, which costs the same as the usual sign trick and is exact
// for every code. Biased E2M1 reaches 24, so its low and high nibbles are summed apart too.

#include <immintrin.h>

#include "runtime/cpu/integer_kernel.h"

namespace ingot::cpu {
namespace {

constexpr int64_t kPrefetchBytes = 2048;

// A tile's 16 rows take two vectors.
constexpr int kHalves = 2;

__m256i broadcast_four(const int8_t* codes) {
  return _mm256_broadcastd_epi32(_mm_loadu_si32(codes));
}

void add_products(__m256i& sums, __m256i weights, __m256i inputs) {
  sums = _mm256_add_epi16(sums, _mm256_maddubs_epi16(weights, inputs));
  // Stops the compiler from doing every product first, which would spill them all.
  asm("" : "+x"(sums));
}

struct Nibbles {
  __m256i low[kHalves];
  __m256i high[kHalves];
};

template <Codes kCodes>
Nibbles load_line(const uint8_t* line) {
  const __m256i mask = _mm256_set1_epi8(0x0F);
  Nibbles nibbles;
  for (int half = 0; half < kHalves; ++half) {
    __m256i bytes = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(line) + half);
    if constexpr (kCodes == Codes::kInt8) bytes = _mm256_xor_si256(bytes, _mm256_set1_epi8(-128));
    nibbles.low[half] = _mm256_and_si256(bytes, mask);
    nibbles.high[half] = _mm256_and_si256(_mm256_srli_epi16(bytes, 4), mask);
    if constexpr (kCodes == Codes::kE2m1) {
      const __m256i table = _mm256_broadcastsi128_si256(
          _mm_load_si128(reinterpret_cast<const __m128i*>(kBiasedE2m1)));
      nibbles.low[half] = _mm256_shuffle_epi8(table, nibbles.low[half]);
      nibbles.high[half] = _mm256_shuffle_epi8(table, nibbles.high[half]);
    }
  }
  return nibbles;
}

template <Codes kCodes, int kTokens>
void add_block(const uint8_t* lines, const int8_t* x, int64_t x_stride,
               __m256i (&sums)[kTokens][kHalves]) {
  __m256i lows[kTokens][kHalves] = {};
  __m256i highs[kTokens][kHalves] = {};  // int4 has room for both in `lows`.
#pragma GCC unroll 8
  for (int line = 0; line < kLinesPerBlock<kCodes>; ++line) {
    // One token waits for memory. With more, prefetching takes load slots and costs a tenth.
    if constexpr (kTokens == 1) _mm_prefetch(lines + line * 64 + kPrefetchBytes, _MM_HINT_T0);
    const Nibbles w = load_line<kCodes>(lines + line * 64);
    for (int t = 0; t < kTokens; ++t) {
      const int8_t* codes = x + t * x_stride + line * (32 / kLinesPerBlock<kCodes>);
      const __m256i first = broadcast_four(codes);
      for (int h = 0; h < kHalves; ++h) add_products(lows[t][h], w.low[h], first);
      const __m256i second = kCodes == Codes::kInt8 ? first : broadcast_four(codes + 4);
      for (int h = 0; h < kHalves; ++h) {
        add_products(kCodes == Codes::kInt4 ? lows[t][h] : highs[t][h], w.high[h], second);
      }
    }
  }
  for (int t = 0; t < kTokens; ++t) {
    for (int h = 0; h < kHalves; ++h) {
      __m256i sum = _mm256_madd_epi16(lows[t][h], _mm256_set1_epi16(1));
      if constexpr (kCodes != Codes::kInt4) {
        const __m256i worth = _mm256_set1_epi16(kCodes == Codes::kInt8 ? 16 : 1);
        sum = _mm256_add_epi32(sum, _mm256_madd_epi16(highs[t][h], worth));
      }
      sums[t][h] = _mm256_add_epi32(sums[t][h], sum);
    }
  }
}

template <Codes kCodes>
__m256 load_scales(const IntegerProduct& p, int64_t index) {
  if constexpr (kCodes == Codes::kE2m1) {
    const __m128i exponents = _mm_loadu_si64(static_cast<const uint8_t*>(p.scales) + index);
    return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu8_epi32(exponents), 23));
  }
  if (p.scale_bytes == 4) return _mm256_loadu_ps(static_cast<const float*>(p.scales) + index);
  return _mm256_cvtph_ps(_mm_loadu_si128(static_cast<const __m128i*>(p.scales) + index / 8));
}

// Spans of one block, the usual case, need no 32-bit sums kept between blocks.
template <Codes kCodes, bool kOneBlockSpans, int kTokens>
[[gnu::flatten, gnu::noinline]] void multiply_tile(const IntegerProduct& p, int64_t tile,
                                                   int64_t token) {
  const uint8_t* lines = p.codes + tile * p.blocks * kLinesPerBlock<kCodes> * 64;
  const int8_t* x = p.inputs + token * p.blocks * 32;
  const InputSpan* inputs = p.input_spans + token * p.spans;
  __m256 y[kTokens][kHalves] = {};
  for (int64_t span = 0, block = 0; span < p.spans; ++span) {
    __m256i sums[kTokens][kHalves] = {};
    do {
      add_block<kCodes>(lines + block * kLinesPerBlock<kCodes> * 64, x + block * 32, p.blocks * 32,
                        sums);
      ++block;
    } while (!kOneBlockSpans && block < p.blocks && block < (span + 1) * p.blocks_per_span);
    for (int h = 0; h < kHalves; ++h) {
      const __m256 scales =
          load_scales<kCodes>(p, (tile * p.groups + (span >> p.group_shift)) * 16 + 8 * h);
      for (int t = 0; t < kTokens; ++t) {
        const InputSpan& input = inputs[t * p.spans + span];
        const __m256i sum = _mm256_add_epi32(sums[t][h], _mm256_set1_epi32(input.offset));
        y[t][h] = _mm256_fmadd_ps(_mm256_cvtepi32_ps(sum),
                                  _mm256_mul_ps(scales, _mm256_set1_ps(input.scale)), y[t][h]);
      }
    }
  }
  for (int t = 0; t < kTokens; ++t) {
    for (int h = 0; h < kHalves; ++h) {
      _mm256_storeu_ps(p.output + (token + t) * p.output_stride + tile * 16 + 8 * h, y[t][h]);
    }
  }
}

// Takes as many tokens at once as there are registers for, and then the rest.
template <Codes kCodes, bool kOneBlockSpans, int kTokens = (kCodes == Codes::kInt4 ? 4 : 2)>
void multiply_tokens(const IntegerProduct& p, int64_t tile, int64_t token) {
  for (; token + kTokens <= p.tokens; token += kTokens) {
    multiply_tile<kCodes, kOneBlockSpans, kTokens>(p, tile, token);
  }
  if constexpr (kTokens > 1) multiply_tokens<kCodes, kOneBlockSpans, kTokens - 1>(p, tile, token);
}

template <Codes kCodes>
void multiply(const IntegerProduct& p) {
  for (int64_t tile = 0; tile < p.tiles; ++tile) {
    p.blocks_per_span == 1 ? multiply_tokens<kCodes, true>(p, tile, 0)
                           : multiply_tokens<kCodes, false>(p, tile, 0);
  }
}

}  // namespace

void multiply_avx2(const IntegerProduct& product) {
  if (product.kind == Codes::kInt4) return multiply<Codes::kInt4>(product);
  if (product.kind == Codes::kInt8) return multiply<Codes::kInt8>(product);
  multiply<Codes::kE2m1>(product);
}

}  // namespace ingot::cpu
