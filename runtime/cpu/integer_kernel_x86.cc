// The kernel for plain int4 and int8. It is built once for each x86 instruction set, which
// INGOT_VECTOR_BITS and INGOT_VNNI describe.
//
// A vector of weights is multiplied by four input codes. Two strips and as many tokens as fit keep
// their sums in registers.

#include "runtime/cpu/integer_kernel.h"
#include "runtime/cpu/x86_vectors.h"

namespace ingot::cpu {
namespace {

using namespace x86;

// The last two are the kernel's own copies, in a panel. kUnpacked has a biased code of either kind
// in each byte. kSplit has, for each block of int8, 8 lines of their low nibbles and then 8 of the
// high.
enum class Codes : uint8_t { kInt4, kInt8, kUnpacked, kSplit };

constexpr bool is_in_panel(Codes codes) {
  return codes == Codes::kUnpacked || codes == Codes::kSplit;
}

template <Codes kCodes>
constexpr int kLinesPerBlock = kCodes == Codes::kInt4    ? 4
                               : kCodes == Codes::kSplit ? 16
                                                         : 8;

constexpr int64_t kFewestPanelTokens = 17;

// Without VNNI, products are summed in 16 bits, which hold a block's 16 only if weights have 4
// bits. So int8 is multiplied as two nibbles.
template <Codes kCodes>
constexpr bool kHasTwoSums = !INGOT_VNNI && kCodes == Codes::kInt8;

template <Codes kCodes>
constexpr Codes kPanelCodes = kHasTwoSums<kCodes> ? Codes::kSplit : Codes::kUnpacked;

// Seven tokens fill AVX-512's registers. Where weights come from memory and VNNI needs no 16-bit
// sums, spilling those of an eighth costs less than a second pass. A lone last tile is not worth
// the code for so many.
constexpr int most_tokens(Codes codes, int width) {
  if (width < kStrips) return 2;
  if (kLanes == 8) return !INGOT_VNNI && codes == Codes::kInt8 ? 2 : 4;
  return codes == Codes::kUnpacked ? 7 : INGOT_VNNI ? 8 : 4;
}
template <Codes kCodes, int kWidth>
constexpr int kMostTokens = most_tokens(kCodes, kWidth);
// Even shares of a panel's many tokens are never smaller.
template <Codes kCodes>
constexpr int kFewestTokens = !is_in_panel(kCodes) ? 1
                              : kLanes == 8        ? 3
                                                   : 5;

// Some blocks of a few strips: in the matrix, or in an unpacked panel.
struct Strips {
  const uint8_t* lines;
  int64_t tile_stride;
  const void* scales;  // [tiles, groups, 16]
  int64_t groups;
  int group_shift;
  int scale_bytes;
  int64_t tiles_ahead;  // Where the strips that come next lie, or 0 if they are not ours.

  const uint8_t* line(int strip, int64_t index) const {
    return lines + strip / kStripsPerTile * tile_stride + index * 64 +
           strip % kStripsPerTile * sizeof(Integers);
  }

  template <Codes kCodes>
  Floats scale(int strip, int64_t span) const {
    const int64_t group = is_in_panel(kCodes) ? span : span >> group_shift;
    const int64_t at =
        (strip / kStripsPerTile * groups + group) * 16 + strip % kStripsPerTile * kLanes;
    if (is_in_panel(kCodes) || scale_bytes == 4)
      return load(static_cast<const float*>(scales) + at);
    return load_f16(static_cast<const uint16_t*>(scales) + at);
  }
};

// The biased codes of columns 4 * step to 4 * step + 3 of a block.
template <Codes kCodes>
Integers load_step(const Strips& w, int strip, int64_t block, int step) {
  if constexpr (kLinesPerBlock<kCodes> == 8) {
    const Integers bytes = load(w.line(strip, block * 8 + step));
    return kCodes == Codes::kInt8 ? plus_128(bytes) : bytes;
  }
  const Integers bytes = load(w.line(strip, block * 4 + step / 2));
  return step % 2 == 0 ? low_nibbles(bytes) : high_nibbles(bytes);
}

// Without VNNI, it adds the products `worth` times.
template <Codes kCodes, int kTokens, int kWidth>
void add_block(const Strips& w, int64_t block, const int8_t* x, int64_t x_stride,
               Integers (&sums)[kTokens][kWidth], int16_t worth = 1) {
  constexpr bool kInNibbles = kHasTwoSums<kCodes>;
  Integers pairs[2][kTokens][kWidth] = {};
#pragma GCC unroll 16
  for (int i = 0; i < (kInNibbles ? 16 : 8); ++i) {
    const int step = kInNibbles ? i / 2 : i;
    Integers weights[kWidth];
    for (int s = 0; s < kWidth; ++s) {
      weights[s] = load_step<kCodes>(w, s, block, step);
      if (kInNibbles) weights[s] = i % 2 == 0 ? low_nibbles(weights[s]) : high_nibbles(weights[s]);
    }
    for (int t = 0; t < kTokens; ++t) {
      const Integers inputs = repeat_four(x + t * x_stride + 4 * step);
      for (int s = 0; s < kWidth; ++s)
        add_products(INGOT_VNNI ? sums[t][s] : pairs[kInNibbles ? i % 2 : 0][t][s], weights[s],
                     inputs);
    }
  }
  for (int t = 0; !INGOT_VNNI && t < kTokens; ++t) {
    for (int s = 0; s < kWidth; ++s) {
      add_widened(sums[t][s], pairs[0][t][s], worth);
      if (kInNibbles) add_widened(sums[t][s], pairs[1][t][s], 16);
    }
  }
}

// Whole spans of a product's columns, for the outputs from `output` on.
struct Part {
  int64_t first_span;
  int64_t spans;
  int64_t blocks;
  float* output;
};

template <Codes kCodes, int kWidth>
void prefetch_block(const Strips& w, int64_t block, int64_t span, bool is_streamed) {
  for (int s = 0; s < kWidth; s += kStripsPerTile) {
    const uint8_t* lines = w.line(s, block * kLinesPerBlock<kCodes>);
    is_streamed ? stream_lines<kLinesPerBlock<kCodes>>(lines)
                : prefetch_lines<kLinesPerBlock<kCodes>>(lines, w.tiles_ahead * w.tile_stride);
    const int64_t group = (s / kStripsPerTile + w.tiles_ahead) * w.groups + (span >> w.group_shift);
    __builtin_prefetch(static_cast<const uint8_t*>(w.scales) + group * 16 * w.scale_bytes, 0, 2);
  }
}

template <Codes kCodes, bool kOneBlockSpans, int kWidth, int kTokens>
[[gnu::flatten, gnu::noinline]] void multiply_strips(const IntegerProduct& p, const Strips& w,
                                                     const Part& part, int64_t token) {
  const int64_t x_stride = p.blocks * 32;
  const int8_t* x = p.inputs + token * x_stride + part.first_span * p.blocks_per_span * 32;
  const InputSpan* inputs = p.input_spans + token * p.spans + part.first_span;
  float* output = part.output + token * p.output_stride;
  const bool is_streamed = kTokens == 1 && gains_from_streaming();
  Floats y[kTokens][kWidth] = {};
  for (int t = 0; part.first_span > 0 && t < kTokens; ++t) {
    for (int s = 0; s < kWidth; ++s) y[t][s] = load(output + t * p.output_stride + s * kLanes);
  }
  for (int64_t span = 0, block = 0; span < part.spans; ++span) {
    Integers sums[kTokens][kWidth];
    for (int t = 0; t < kTokens; ++t) {
      for (int s = 0; s < kWidth; ++s) sums[t][s] = repeat(inputs[t * p.spans + span].offset);
    }
    do {
      if (!is_in_panel(kCodes)) prefetch_block<kCodes, kWidth>(w, block, span, is_streamed);
      if constexpr (kCodes == Codes::kSplit) {
#pragma GCC unroll 1
        for (int half = 0; half < 2; ++half) {
          // Hides that both halves read the same inputs, which GCC would otherwise hold and spill.
          const int8_t* codes = x + block * 32;
          asm volatile("" : "+r"(codes));
          add_block<Codes::kUnpacked>(w, 2 * block + half, codes, x_stride, sums,
                                      static_cast<int16_t>(1 + 15 * half));
        }
      } else {
        add_block<kCodes>(w, block, x + block * 32, x_stride, sums);
      }
      ++block;
    } while (!kOneBlockSpans && block < part.blocks && block < (span + 1) * p.blocks_per_span);
    for (int s = 0; s < kWidth; ++s) {
      const Floats scales = w.scale<kCodes>(s, span);
      for (int t = 0; t < kTokens; ++t)
        y[t][s] = add_scaled(y[t][s], sums[t][s], scales, inputs[t * p.spans + span].scale);
    }
  }
  for (int t = 0; t < kTokens; ++t) {
    for (int s = 0; s < kWidth; ++s) store(y[t][s], output + t * p.output_stride + s * kLanes);
  }
}

template <Codes kCodes, int kWidth, int kTokens = kMostTokens<kCodes, kWidth>>
void multiply_tokens(const IntegerProduct& p, const Strips& w, const Part& part, int64_t token,
                     int64_t count) {
  if constexpr (kTokens > kFewestTokens<kCodes>) {
    if (count < kTokens)
      return multiply_tokens<kCodes, kWidth, kTokens - 1>(p, w, part, token, count);
  }
  // Spans of one block save the inner loop, which shows where the multipliers are the limit.
  if constexpr (kWidth == kStrips && kTokens + 1 >= kMostTokens<kCodes, kWidth>) {
    if (kCodes == Codes::kSplit || p.blocks_per_span == 1)
      return multiply_strips<kCodes, true, kWidth, kTokens>(p, w, part, token);
  }
  multiply_strips<kCodes, false, kWidth, kTokens>(p, w, part, token);
}

// Takes the tokens in even shares, since a small last one would leave the multipliers waiting.
template <Codes kCodes, int kWidth, class Between>
void multiply_part(const IntegerProduct& p, const Strips& w, const Part& part,
                   const Between& between) {
  const int64_t shares = (p.tokens + kMostTokens<kCodes, kWidth> - 1) / kMostTokens<kCodes, kWidth>;
  const int64_t small = p.tokens / shares;
  const int64_t larger = p.tokens % shares;
  for (int64_t share = 0, token = 0; share < shares; ++share) {
    const int64_t count = small + (share < larger ? 1 : 0);
    between(share, shares);
    multiply_tokens<kCodes, kWidth>(p, w, part, token, count);
    token += count;
  }
}

struct Panel {
  alignas(64) uint8_t lines[kPanelTiles][kPanelBlocks * 8 * 64];
  alignas(64) float scales[kPanelTiles][kPanelBlocks * 16];

  template <Codes kCodes>
  void fill(const Strips& w, int64_t first_block, const Part& part) {
    for (int s = 0; s < kStrips; ++s) {
      const int tile = s / kStripsPerTile;
      const int lane = s % kStripsPerTile * kLanes;
      for (int64_t block = 0; block < part.blocks; ++block) {
#pragma GCC unroll 8
        for (int step = 0; step < 8; ++step) {
          const Integers codes = load_step<kCodes>(w, s, first_block + block, step);
          uint8_t* line =
              &lines[tile][(block * kLinesPerBlock<kPanelCodes<kCodes>> + step) * 64 + lane * 4];
          store(kHasTwoSums<kCodes> ? low_nibbles(codes) : codes, line);
          if (kHasTwoSums<kCodes>) store(high_nibbles(codes), line + 8 * 64);
        }
      }
      for (int64_t span = 0; span < part.spans; ++span)
        store(w.scale<kCodes>(s, part.first_span + span), &scales[tile][span * 16 + lane]);
    }
  }
};

// For many tokens: unpacks the weights once, a piece at a time, and meanwhile fetches the next.
template <Codes kCodes>
void multiply_unpacked(const IntegerProduct& p, const Strips& w, float* output) {
  Panel panel;
  const Strips unpacked = {panel.lines[0], sizeof panel.lines[0], panel.scales, kPanelBlocks};
  const int64_t most_spans =
      kPanelBlocks * 8 / kLinesPerBlock<kPanelCodes<kCodes>> / p.blocks_per_span;
  for (int64_t span = 0; span < p.spans; span += most_spans) {
    const int64_t first_block = span * p.blocks_per_span;
    const bool is_last = span + most_spans >= p.spans;
    const Part part = {span, is_last ? p.spans - span : most_spans,
                       is_last ? p.blocks - first_block : most_spans * p.blocks_per_span, output};
    panel.fill<kCodes>(w, first_block, part);
    // The next strips follow these in memory. Each piece fetches its share of them.
    const int64_t lines = kPanelTiles * part.blocks * kLinesPerBlock<kCodes>;
    const uint8_t* next =
        w.lines + kPanelTiles * (w.tile_stride + first_block * kLinesPerBlock<kCodes> * 64);
    multiply_part<kPanelCodes<kCodes>, kStrips>(
        p, unpacked, part, [&](int64_t share, int64_t shares) {
          const int64_t each = (lines + shares - 1) / shares;
          for (int64_t line = share * each; line < (share + 1) * each; ++line)
            __builtin_prefetch(next + line * 64, 0, 2);
        });
  }
}

template <Codes kCodes>
void multiply(const IntegerProduct& p) {
  const int64_t tile_stride = p.blocks * kLinesPerBlock<kCodes> * 64;
  // To save code, a panel is split only for AVX2, and only for spans of one block.
  const int64_t longest_span = !kHasTwoSums<kCodes> ? kPanelBlocks : kLanes == 8 ? 1 : 0;
  const bool unpacks =
      longest_span > 0 && p.tokens >= kFewestPanelTokens && p.blocks_per_span <= longest_span;
  for (int64_t tile = 0; tile < p.tiles;) {
    const Strips w = {p.codes + tile * tile_stride,
                      tile_stride,
                      static_cast<const uint8_t*>(p.scales) + tile * p.groups * 16 * p.scale_bytes,
                      p.groups,
                      p.group_shift,
                      p.scale_bytes,
                      p.is_followed || tile + kPanelTiles < p.tiles ? kPanelTiles : 0};
    const Part whole = {0, p.spans, p.blocks, p.output + tile * 16};
    const auto nothing = [](int64_t, int64_t) {};
    if (tile + kPanelTiles > p.tiles) {
      multiply_part<kCodes, kStripsPerTile>(p, w, whole, nothing);
      ++tile;
      continue;
    }
    unpacks ? multiply_unpacked<kCodes>(p, w, whole.output)
            : multiply_part<kCodes, kStrips>(p, w, whole, nothing);
    tile += kPanelTiles;
  }
}

}  // namespace

void INGOT_KERNEL(const IntegerProduct& product) {
  product.levels->bits == 4 ? multiply<Codes::kInt4>(product) : multiply<Codes::kInt8>(product);
}

}  // namespace ingot::cpu
