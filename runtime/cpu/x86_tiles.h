#pragma once

// What the direct kernel and the band kernel share: how a tile's codes become biased levels, and
// the loops that multiply those. Everything has internal linkage, as in x86_vectors.h.

#include "core/quant/formats/pieces.h"
#include "runtime/cpu/integer_kernel.h"
#include "runtime/cpu/x86_vectors.h"

namespace ingot::cpu::x86 {
namespace {  // NOLINT(google-build-namespaces)

using formats::kStepsPerBlock;

// Without VNNI, products are summed in 16 bits. A run is how many steps of four columns fit: 8 for
// levels under 16, 4 for those under 32, and 2 under 64. Larger levels are multiplied as two
// nibbles.
constexpr int kInNibbles = 0;

constexpr int run_for(int largest_level) {
  if (INGOT_VNNI || largest_level < 16) return 8;
  return largest_level < 32 ? 4 : largest_level < 64 ? 2 : kInNibbles;
}

// What a loop assumes of the spans. Each case covers those before it, and is slower.
enum class Spans : uint8_t {
  kOneBlock,  // And the weights are not affine.
  kWholeBlocks,
  kAny,
};

constexpr Spans spans_of(const IntegerProduct& p) {
  if (p.blocks_per_span == 1 && p.offsets == nullptr) return Spans::kOneBlock;
  return p.blocks_per_span == 0 ? Spans::kAny : Spans::kWholeBlocks;
}

// GCC drops a loop that holds nothing but __builtin_prefetch.
inline void fetch_to_second_level(const void* line) {
  asm volatile("prefetcht1 %a0" : : "p"(line));
}

inline void fetch_once(const void* line) { asm volatile("prefetchnta %a0" : : "p"(line)); }

// Fetches the lines that lie fetching.bytes_ahead after these.
template <int kLines>
void fetch_stream(const uint8_t* lines, Fetching fetching) {
  constexpr int64_t kNearBytes = 2048;
  const uint8_t* ahead = lines + fetching.bytes_ahead;
  if (fetching.passes_caches) {
#pragma GCC unroll 8
    for (int64_t line = 0; line < kLines; ++line) fetch_once(ahead + line * 64);
    return;
  }
#pragma GCC unroll 8
  for (int64_t line = 0; line < kLines; ++line) {
    fetch_to_second_level(ahead + line * 64);
    __builtin_prefetch(lines + line * 64 + kNearBytes);
  }
}

// Fetches the first lines of a stream, which fetch_stream() would pass over.
inline void fetch_start(const uint8_t* lines, Fetching fetching) {
  for (int64_t at = 0; at < fetching.bytes_ahead; at += 64)
    fetching.passes_caches ? fetch_once(lines + at) : fetch_to_second_level(lines + at);
}

// A strip's scales and offsets for one span.
struct Scaling {
  Floats scale;
  Floats offset;
};

// One tile of the matrix. If it is plain, its codes are its levels and its scales are floats.
template <int kBits, bool kIsPlain = false>
class Tile {
 public:
  static constexpr int kWidth = kStripsPerTile;
  static constexpr bool kMayBeAffine = !kIsPlain;
  static constexpr bool kIsUnpacked = false;

  Tile(const IntegerProduct& p, int64_t tile)
      : p_(p),
        lines_(p.codes + tile * p.blocks * kBits * 64),
        first_group_(tile * p.groups * 16),
        first_super_(tile * p.supers * 16),
        tables_{repeat_table(p.levels->of_code), repeat_table(p.levels->of_second_code)} {}

  static int64_t first_row(int strip) { return int64_t{strip} * kLanes; }

  // The biased levels of columns 4 * step to 4 * step + 3 of a block.
  Integers levels(int strip, int64_t block, int step) const {
    const uint8_t* lines = lines_ + block * kBits * 64 + strip * sizeof(Integers);
    if constexpr (kBits == 8) return plus_128(load(lines + step * 64));
    if constexpr (kBits == 2) {
      // A nibble holds two codes, and there is a table for each.
      const Integers bytes = load(lines + step / 4 * 64);
      return look_up(tables_[step % 2], step % 4 < 2 ? low_nibbles(bytes) : high_nibbles(bytes));
    }
    Integers codes = {};
#pragma GCC unroll 3
    for (const formats::Piece& piece : formats::kPieces[kBits].of_step[step]) {
      if (piece.mask != 0)
        codes = either(codes,
                       moved_bits(load(lines + piece.line * 64), piece.from, piece.to, piece.mask));
    }
    return kBits <= 4 && !kIsPlain ? look_up(tables_[0], codes) : codes;
  }

  Integers nibbles(int strip, int64_t block, int step, bool high) const {
    return high ? high_nibbles(levels(strip, block, step))
                : low_nibbles(levels(strip, block, step));
  }

  Scaling scaling(int strip, int64_t span, bool is_affine) const {
    const int64_t at = first_group_ + (span >> p_.group_shift) * 16 + strip * kLanes;
    if (kIsPlain || p_.scale_type != ScaleType::kTwoLevels)
      return {floats(p_.scales, at), is_affine ? floats(p_.offsets, at) : Floats{}};
    const int64_t unit = first_super_ + (span >> p_.super_shift) * 16 + strip * kLanes;
    const auto multiples = [=](const void* integers, const void* units) {
      return times(load_i8(static_cast<const int8_t*>(integers) + at),
                   load_f16(static_cast<const uint16_t*>(units) + unit));
    };
    return {multiples(p_.scales, p_.scale_units),
            is_affine ? multiples(p_.offsets, p_.offset_units) : Floats{}};
  }

  // Tiles follow one another in memory, as do their scales, so this runs on into the next.
  void fetch_ahead(int64_t block, int64_t span) const {
    constexpr int64_t kScalesAhead = 2048;
    fetch_stream<kBits>(lines_ + block * kBits * 64, p_.fetching);
    const int64_t at = (first_group_ + (span >> p_.group_shift) * 16) * p_.scale_bytes;
    fetch_to_second_level(static_cast<const uint8_t*>(p_.scales) + at + kScalesAhead);
  }

 private:
  Floats floats(const void* values, int64_t at) const {
    if (p_.scale_type == ScaleType::kF16)
      return load_f16(static_cast<const uint16_t*>(values) + at);
    if (kIsPlain || p_.scale_type == ScaleType::kF32)
      return load(static_cast<const float*>(values) + at);
    return load_e8m0(static_cast<const uint8_t*>(values) + at);
  }

  const IntegerProduct& p_;
  const uint8_t* lines_;
  int64_t first_group_;
  int64_t first_super_;
  Integers tables_[2];
};

// The inputs of the tokens that one loop takes: rows of the matrix, or with kBand, one band.
template <int kBand>
struct Inputs {
  const int8_t* codes;
  const InputSpan* spans;
  int64_t row_blocks;
  int64_t row_spans;

  const int8_t* block_of(int token, int64_t block) const {
    return codes + (kBand > 1 ? block * kBand + token : token * row_blocks + block) * 32;
  }
  const InputSpan& span_of(int token, int64_t span) const {
    return spans[kBand > 1 ? span * kBand + token : token * row_spans + span];
  }
};

// Adds kSteps steps of a block, from `first` on.
template <int kRun, int kSteps, int kTokens, class Weights, int kBand>
void add_steps(const Weights& w, Inputs<kBand> x, int64_t block, int first,
               Integers (&sums)[kTokens][Weights::kWidth]) {
  constexpr int kWidth = Weights::kWidth;
  constexpr int kLength = kRun == kInNibbles || kRun > kSteps ? kSteps : kRun;
  // Both nibbles of a level are taken at once where that saves decoding it twice, and one after
  // the other where it saves registers.
  constexpr int kParts = kRun == kInNibbles && !Weights::kIsUnpacked ? 2 : 1;
  constexpr int kPasses = kRun == kInNibbles && Weights::kIsUnpacked ? 2 : 1;
#pragma GCC unroll 4
  for (int turn = 0; turn < kSteps / kLength * kPasses; ++turn) {
    const int pass = turn % kPasses;
    if (pass > 0) hide(x.codes);  // Or GCC would hold the first pass's inputs, and spill them.
    Integers pairs[kParts][kTokens][kWidth] = {};
#pragma GCC unroll 16
    for (int i = 0; i < kLength * kParts; ++i) {
      const int step = first + turn / kPasses * kLength + i / kParts;
      Integers weights[kWidth];
#pragma GCC unroll 8
      for (int s = 0; s < kWidth; ++s) {
        weights[s] = kRun == kInNibbles ? w.nibbles(s, block, step, pass + i % kParts == 1)
                                        : w.levels(s, block, step);
        if (kTokens > 1) pin(weights[s]);
      }
#pragma GCC unroll 8
      for (int t = 0; t < kTokens; ++t) {
        const Integers inputs = repeat_four(x.block_of(t, block) + 4 * step);
#pragma GCC unroll 8
        for (int s = 0; s < kWidth; ++s)
          add_products(INGOT_VNNI ? sums[t][s] : pairs[i % kParts][t][s], weights[s], inputs);
      }
    }
#pragma GCC unroll 16
    for (int i = 0; i < (INGOT_VNNI ? 0 : kTokens * kWidth); ++i) {
      for (int part = 0; part < kParts; ++part) {
        add_widened(sums[i / kWidth][i % kWidth], pairs[part][i / kWidth][i % kWidth],
                    pass + part == 0 ? 1 : 16);
      }
    }
  }
}

// Consecutive blocks of a product's columns. They are whole spans, or a piece of a row's only one.
struct Part {
  int64_t blocks;
  bool is_first;  // Otherwise the outputs hold what the earlier parts left.
  bool is_last;
};

// Multiplies kTokens tokens by the strips of `w`, with the sums in registers. Blocks and spans
// count from the part's first. Between the pieces of a span, the outputs hold its integer sums.
template <int kRun, Spans kSpans, int kTokens, class Weights, int kBand>
void multiply_part(const IntegerProduct& p, Weights& w, Inputs<kBand> x, Part part, float* output,
                   int64_t output_stride) {
  constexpr int kWidth = Weights::kWidth;
  const auto for_each = [](const auto& body) {
#pragma GCC unroll 16
    for (int i = 0; i < kTokens * kWidth; ++i) body(i / kWidth, i % kWidth);
  };
  const auto output_of = [&](int t, int s) { return output + t * output_stride + w.first_row(s); };
  const bool is_affine =
      kSpans != Spans::kOneBlock && Weights::kMayBeAffine && p.offsets != nullptr;
  const bool is_piece = kSpans == Spans::kWholeBlocks && Weights::kIsUnpacked && p.spans == 1;
  Floats y[kTokens][kWidth] = {};
  if (!part.is_first && !is_piece) for_each([&](int t, int s) { y[t][s] = load(output_of(t, s)); });

  // Where the sums are first needed at the end of a block, the offsets would only wait in
  // registers.
  constexpr bool kOffsetsLast = !INGOT_VNNI && kSpans == Spans::kOneBlock;
  // The loop counts blocks, or for any spans their halves.
  constexpr int kTurnsPerBlock = kSpans == Spans::kAny ? 2 : 1;
  const int64_t turns = part.blocks * kTurnsPerBlock;
  const int64_t span_turns = p.blocks_per_span == 0 ? 1 : p.blocks_per_span * kTurnsPerBlock;
  for (int64_t turn = 0, span = 0; turn < turns; ++span) {
    Integers sums[kTokens][kWidth];
    const auto offset_of = [&](int t) { return repeat(is_affine ? 0 : x.span_of(t, span).offset); };
    for_each([&](int t, int s) { sums[t][s] = kOffsetsLast ? Integers{} : offset_of(t); });
    if (is_piece && !part.is_first)
      for_each([&](int t, int s) { sums[t][s] = load_integers(output_of(t, s)); });
    const int64_t end = turn + span_turns < turns ? turn + span_turns : turns;
    do {
      const int64_t block = kSpans == Spans::kOneBlock ? span : turn / kTurnsPerBlock;
      if (turn % kTurnsPerBlock == 0) {
        w.fetch_ahead(block, span);
        add_steps<kRun, kStepsPerBlock / kTurnsPerBlock>(w, x, block, 0, sums);
      } else {
        add_steps<kRun, kStepsPerBlock / 2>(w, x, block, kStepsPerBlock / 2, sums);
      }
    } while (++turn, kSpans != Spans::kOneBlock && turn < end);
    if (kOffsetsLast) for_each([&](int t, int s) { sums[t][s] = plus(sums[t][s], offset_of(t)); });
    if (is_piece && !part.is_last)
      return for_each([&](int t, int s) { store_integers(sums[t][s], output_of(t, s)); });

#pragma GCC unroll 8
    for (int s = 0; s < kWidth; ++s) {
      const Scaling scaling = w.scaling(s, span, is_affine);
#pragma GCC unroll 8
      for (int t = 0; t < kTokens; ++t)
        y[t][s] = add_scaled(y[t][s], sums[t][s], scaling.scale, x.span_of(t, span).scale);
      if (!is_affine) continue;
#pragma GCC unroll 8
      for (int t = 0; t < kTokens; ++t) {
        const InputSpan& input = x.span_of(t, span);
        y[t][s] =
            add_multiple(y[t][s], scaling.offset, static_cast<float>(input.offset) * input.scale);
      }
    }
  }
  for_each([&](int t, int s) { store(y[t][s], output_of(t, s)); });
}

}  // namespace
}  // namespace ingot::cpu::x86
