// The kernel for few tokens, which waits for memory. It is built once for each x86 instruction set,
// which INGOT_VECTOR_BITS and INGOT_VNNI describe.
//
// It decodes the weights as it goes, one tile after another. That reads them in the order of their
// addresses, which a Zen 5 does a quarter faster than two neighbouring tiles at once. A Zen 3 gains
// from two such streams that lie far apart.

#include "runtime/cpu/x86_tiles.h"

namespace ingot::cpu {
namespace direct {
namespace {

using namespace x86;

// A tile of each of two streams, as if they were one.
template <class One>
struct TilePair {
  static constexpr int kWidth = 2 * One::kWidth;
  static constexpr bool kMayBeAffine = One::kMayBeAffine;
  static constexpr bool kIsUnpacked = false;

  One tiles[2];
  int64_t rows_apart;

  int64_t first_row(int strip) const {
    return strip / One::kWidth * rows_apart + One::first_row(strip % One::kWidth);
  }
  Integers levels(int strip, int64_t block, int step) const {
    return tiles[strip / One::kWidth].levels(strip % One::kWidth, block, step);
  }
  Integers nibbles(int strip, int64_t block, int step, bool high) const {
    return tiles[strip / One::kWidth].nibbles(strip % One::kWidth, block, step, high);
  }
  Scaling scaling(int strip, int64_t span, bool is_affine) const {
    return tiles[strip / One::kWidth].scaling(strip % One::kWidth, span, is_affine);
  }
  void fetch_ahead(int64_t block, int64_t span) const {
    tiles[0].fetch_ahead(block, span);
    tiles[1].fetch_ahead(block, span);
  }
};

template <int kBits, bool kIsPlain, int kRun, Spans kSpans>
[[gnu::flatten, gnu::noinline]] void multiply_two_streams(const IntegerProduct& product) {
  const IntegerProduct p = product;
  const Inputs<1> x = {p.inputs, p.input_spans, p.blocks, p.spans};
  for (int64_t tile = 0; tile < p.tiles; ++tile) {
    TilePair<Tile<kBits, kIsPlain>> w = {{{p, tile}, {p, tile + p.stream_tiles}},
                                         p.stream_tiles * 16};
    multiply_part<kRun, kSpans, 1>(p, w, x, {p.blocks, true, true}, p.output + tile * 16, 0);
  }
}

template <int kBits, bool kIsPlain, int kRun, Spans kSpans, int kTokens>
[[gnu::flatten, gnu::noinline]] void multiply_tiles(const IntegerProduct& product, int64_t first,
                                                    int64_t end, int64_t token) {
  IntegerProduct p = product;  // A copy, which no store of an output can change.
  if (p.tokens > kTokens) p.fetching.passes_caches = false;  // Other tokens will want them too.
  const Inputs<1> x = {p.inputs + token * p.blocks * 32, p.input_spans + token * p.spans, p.blocks,
                       p.spans};
  for (int64_t tile = first; tile < end; ++tile) {
    Tile<kBits, kIsPlain> w(p, tile);
    multiply_part<kRun, kSpans, kTokens>(p, w, x, {p.blocks, true, true},
                                         p.output + token * p.output_stride + tile * 16,
                                         p.output_stride);
  }
}

// Calls multiply(first tile, end, first token, tokens) with at most `most` tokens. They come in
// even shares, since a small last one would leave the multipliers waiting.
template <class Multiply>
void for_shares(const IntegerProduct& p, int64_t most, const Multiply& multiply) {
  if (p.tokens <= most) return multiply(0, p.tiles, 0, p.tokens);
  const int64_t shares = (p.tokens + most - 1) / most;
  const int64_t small = p.tokens / shares;
  const int64_t larger = p.tokens % shares;
  for (int64_t tile = 0; tile < p.tiles; ++tile) {
    for (int64_t share = 0, token = 0; share < shares; ++share) {
      const int64_t count = small + (share < larger ? 1 : 0);
      multiply(tile, tile + 1, token, count);
      token += count;
    }
  }
}

template <int kBits>
constexpr int kPlainRun = run_for((1 << kBits) - 1);
// As many as have their sums in registers.
template <int kBits>
constexpr int kMostTokens = kLanes / (kPlainRun<kBits> == kInNibbles ? 4 : 2);

template <int kBits, int kTokens = kMostTokens<kBits>>
void multiply_plain_tiles(const IntegerProduct& p, int64_t first, int64_t end, int64_t token,
                          int64_t count) {
  if constexpr (kTokens > 1) {
    if (count < kTokens)
      return multiply_plain_tiles<kBits, kTokens - 1>(p, first, end, token, count);
  }
  // Spans of one block save the inner loop, which shows where the multipliers are the limit.
  if constexpr (kBits == 4) {
    if (p.blocks_per_span == 1)
      return multiply_tiles<kBits, true, 8, Spans::kOneBlock, kTokens>(p, first, end, token);
  }
  multiply_tiles<kBits, true, kPlainRun<kBits>, Spans::kWholeBlocks, kTokens>(p, first, end, token);
}

template <int kBits>
void multiply_plain(const IntegerProduct& p) {
  if (p.stream_tiles != 0)
    return multiply_two_streams<kBits, true, kPlainRun<kBits>, Spans::kOneBlock>(p);
  for_shares(p, kMostTokens<kBits>,
             [&](auto... share) { multiply_plain_tiles<kBits>(p, share...); });
}

// Rare grids share slower loops, and take a token at a time, which keeps the library small.
template <int kBits, int kLargestLevel>
void multiply_any(const IntegerProduct& p) {
  constexpr int kRun = run_for(kLargestLevel);
  constexpr int kRareRun = kBits == 4 && kRun == 2 ? kInNibbles : kRun;
  if (p.stream_tiles != 0) return multiply_two_streams<kBits, false, kRun, Spans::kOneBlock>(p);
  const auto kernel = spans_of(p) == Spans::kOneBlock
                          ? multiply_tiles<kBits, false, kRun, Spans::kOneBlock, 1>
                          : multiply_tiles<kBits, false, kRareRun, Spans::kAny, 1>;
  for_shares(p, 1, [&](int64_t first, int64_t end, int64_t token, int64_t /*count*/) {
    kernel(p, first, end, token);
  });
}

}  // namespace
}  // namespace direct

void INGOT_DIRECT_KERNEL(const IntegerProduct& product) {
  using direct::multiply_any;
  using direct::multiply_plain;
  x86::fetch_start(product.codes, product.fetching);
  if (const int64_t apart = product.stream_tiles * product.blocks * product.levels->bits * 64)
    x86::fetch_start(product.codes + apart, product.fetching);
  const int largest = product.levels->largest;
  switch (product.levels->bits) {
    case 2:
      return multiply_any<2, 31>(product);
    case 3:
      return multiply_any<3, 31>(product);
    case 4:
      if (product.is_plain) return multiply_plain<4>(product);
      if (largest < 32) return multiply_any<4, 31>(product);
      return largest < 64 ? multiply_any<4, 63>(product) : multiply_any<4, 255>(product);
    case 5:
      return multiply_any<5, 31>(product);
    case 6:
      return multiply_any<6, 63>(product);
    default:
      return product.is_plain ? multiply_plain<8>(product) : multiply_any<8, 255>(product);
  }
}

}  // namespace ingot::cpu
