// The kernel for every grid that multiplies integers. It is built once for each x86 instruction
// set, as integer_kernel_x86.cc is.
//
// A token or two decode the weights as they go. More share a panel that holds a biased level in
// each byte, so that one loop serves every format.

#include "core/quant/formats/pieces.h"
#include "runtime/cpu/integer_kernel.h"
#include "runtime/cpu/x86_vectors.h"

namespace ingot::cpu {
namespace any_grid {
namespace {

using namespace x86;

constexpr int64_t kFewestPanelTokens = 3;

// Without VNNI, products are summed in 16 bits. A run is how many steps of four columns fit: 4 for
// levels under 32, and 2 for those under 64. Larger levels are multiplied as two nibbles.
constexpr int kInNibbles = 0;

template <int kRun>
constexpr int kPanelTokens =
    INGOT_VNNI ? (kLanes == 8 ? 4 : 7) : (kLanes == 8 ? 3 : 4) - (kRun == kInNibbles ? 1 : 0);

// A strip's scales and offsets for one span.
struct Scaling {
  Floats scale;
  Floats offset;
};

// Two strips of the matrix. If only one is left, the second repeats it.
template <int kBits>
class Strips {
 public:
  Strips(const IntegerProduct& p, int64_t tile) : p_(p) {
    const bool has_next = p.is_followed || tile + kPanelTiles < p.tiles;
    tiles_ahead_ = has_next ? kPanelTiles : 0;
    for (int s = 0; s < kStrips; ++s) {
      const int64_t own = tile + s / kStripsPerTile < p.tiles ? tile + s / kStripsPerTile : tile;
      const int64_t lane = s % kStripsPerTile * kLanes;
      lines_[s] = p.codes + own * p.blocks * kBits * 64 + lane * 4;
      first_group_[s] = own * p.groups * 16 + lane;
      first_super_[s] = own * p.supers * 16 + lane;
    }
    tables_[0] = repeat_table(p.levels->of_code);
    tables_[1] = repeat_table(p.levels->of_second_code);
  }

  // The biased levels of columns 4 * step to 4 * step + 3 of a block.
  Integers levels(int strip, int64_t block, int step) const {
    const uint8_t* lines = lines_[strip] + block * kBits * 64;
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
    return kBits <= 4 ? look_up(tables_[0], codes) : codes;
  }

  // Ask for the spans in order.
  template <bool kMayBeAffine>
  Scaling scaling(int strip, int64_t span) {
    const int64_t at = first_group_[strip] + (span >> p_.group_shift) * 16;
    const bool is_affine = kMayBeAffine && p_.offsets != nullptr;
    if (p_.scale_type != ScaleType::kTwoLevels)
      return {floats(p_.scales, at), is_affine ? floats(p_.offsets, at) : Floats{}};
    Scaling& units = units_[strip];
    if ((span & ((int64_t{1} << p_.super_shift) - 1)) == 0) {
      const int64_t unit = first_super_[strip] + (span >> p_.super_shift) * 16;
      units.scale = load_f16(static_cast<const uint16_t*>(p_.scale_units) + unit);
      if (is_affine) units.offset = load_f16(static_cast<const uint16_t*>(p_.offset_units) + unit);
    }
    const auto multiples = [at](const void* integers, Floats unit) {
      return times(load_i8(static_cast<const int8_t*>(integers) + at), unit);
    };
    return {multiples(p_.scales, units.scale),
            is_affine ? multiples(p_.offsets, units.offset) : Floats{}};
  }

  void prefetch(int64_t block, int64_t span) const {
    for (int s = 0; s < kStrips; s += kStripsPerTile) {
      prefetch_lines<kBits>(lines_[s] + block * kBits * 64, tiles_ahead_ * p_.blocks * kBits * 64);
      const int64_t group =
          first_group_[s] + (tiles_ahead_ * p_.groups + (span >> p_.group_shift)) * 16;
      __builtin_prefetch(static_cast<const uint8_t*>(p_.scales) + group * p_.scale_bytes, 0, 2);
    }
  }

 private:
  Floats floats(const void* values, int64_t at) const {
    if (p_.scale_type == ScaleType::kF16)
      return load_f16(static_cast<const uint16_t*>(values) + at);
    if (p_.scale_type == ScaleType::kF32) return load(static_cast<const float*>(values) + at);
    return load_e8m0(static_cast<const uint8_t*>(values) + at);
  }

  const IntegerProduct& p_;
  const uint8_t* lines_[kStrips];
  int64_t first_group_[kStrips];
  int64_t first_super_[kStrips];
  int64_t tiles_ahead_;
  Integers tables_[2];
  Scaling units_[kStrips] = {};
};

// Whole spans of a product's columns, for the outputs of one or two strips.
struct Part {
  int64_t first_block;
  int64_t blocks;
  int64_t first_span;
  int64_t spans;
  float* output;
  int strips;
};

// The strips' weights in a part's columns. Blocks and spans count from that part's first.
struct Panel {
  Integers steps[kPanelBlocks][formats::kStepsPerBlock][kStrips];
  Floats scales[2 * kPanelBlocks][kStrips];
  Floats offsets[2 * kPanelBlocks][kStrips];

  template <int kBits>
  [[gnu::flatten]] void fill(Strips<kBits>& w, const Part& part, bool is_affine) {
    for (int64_t block = 0; block < part.blocks; ++block) {
      w.prefetch(part.first_block + block, part.first_span + block * part.spans / kPanelBlocks);
      for (int s = 0; s < kStrips; ++s) {
#pragma GCC unroll 8
        for (int step = 0; step < formats::kStepsPerBlock; ++step)
          steps[block][step][s] = w.levels(s, part.first_block + block, step);
      }
    }
    for (int64_t span = 0; span < part.spans; ++span) {
      for (int s = 0; s < kStrips; ++s) {
        const Scaling next = w.template scaling<true>(s, part.first_span + span);
        scales[span][s] = next.scale;
        if (is_affine) offsets[span][s] = next.offset;
      }
    }
  }

  Integers levels(int strip, int64_t block, int step) const { return steps[block][step][strip]; }
  template <bool kMayBeAffine>
  Scaling scaling(int strip, int64_t span) const {
    return {scales[span][strip], kMayBeAffine ? offsets[span][strip] : Floats{}};
  }
  void prefetch(int64_t /*block*/, int64_t /*span*/) const {}
};

// Adds the four steps from `first` on.
template <int kRun, int kTokens, class Weights>
void add_half_block(const Weights& w, int64_t block, int first, const int8_t* x, int64_t x_stride,
                    Integers (&sums)[kTokens][kStrips]) {
  constexpr int kParts = kRun == kInNibbles ? 2 : 1;
  constexpr int kSteps = kRun == kInNibbles ? 4 : kRun;
#pragma GCC unroll 2
  for (int run = first; run < first + 4; run += kSteps) {
    Integers pairs[kParts][kTokens][kStrips] = {};
#pragma GCC unroll 8
    for (int i = 0; i < kSteps * kParts; ++i) {
      const int step = run + i / kParts;
      Integers weights[kStrips];
#pragma GCC unroll 2
      for (int s = 0; s < kStrips; ++s) {
        weights[s] = w.levels(s, block, step);
        if (kParts == 2)
          weights[s] = i % 2 == 0 ? low_nibbles(weights[s]) : high_nibbles(weights[s]);
      }
#pragma GCC unroll 8
      for (int t = 0; t < kTokens; ++t) {
        const Integers inputs = repeat_four(x + t * x_stride + 4 * step);
        for (int s = 0; s < kStrips; ++s)
          add_products(INGOT_VNNI ? sums[t][s] : pairs[i % kParts][t][s], weights[s], inputs);
      }
    }
    for (int t = 0; !INGOT_VNNI && t < kTokens; ++t) {
      for (int s = 0; s < kStrips; ++s) {
        for (int part = 0; part < kParts; ++part)
          add_widened(sums[t][s], pairs[part][t][s], part == 0 ? 1 : 16);
        pin(sums[t][s]);
      }
    }
  }
}

// For kTokens from `token` on, of which those past the last are computed and dropped. With kIsUsual
// each block is a span, and there are no offsets.
template <int kRun, bool kIsUsual, int kTokens, class Weights>
void multiply_tokens(const IntegerProduct& p, Weights& w, const Part& part, int64_t token) {
  const int64_t x_stride = p.blocks * 32;
  const int8_t* x = p.inputs + token * x_stride + part.first_block * 32;
  const InputSpan* inputs = p.input_spans + token * p.spans + part.first_span;
  const bool is_affine = !kIsUsual && p.offsets != nullptr;
  Floats y[kTokens][kStrips] = {};
  const auto for_outputs = [&](const auto& body) {
#pragma GCC unroll 16
    for (int i = 0; i < kTokens * kStrips; ++i) {
      const int t = i / kStrips;
      const int s = i % kStrips;
      if (token + t < p.tokens && s < part.strips)
        body(y[t][s], part.output + (token + t) * p.output_stride + s * kLanes);
    }
  };
  if (part.first_block > 0)
    for_outputs([](Floats& sum, const float* output) { sum = load(output); });

  // Counted in halves of a block.
  const int64_t span_length = kIsUsual ? 2 : p.blocks_per_span == 0 ? 1 : 2 * p.blocks_per_span;
  for (int64_t half = 0, span = 0; half < 2 * part.blocks; ++span) {
    Integers sums[kTokens][kStrips];
    for (int t = 0; t < kTokens; ++t) {
      for (int s = 0; s < kStrips; ++s)
        sums[t][s] = repeat(is_affine ? 0 : inputs[t * p.spans + span].offset);
    }
    const int64_t end = half + span_length;
    do {
      const int64_t block = kIsUsual ? span : half / 2;
      if (kIsUsual || half % 2 == 0) {
        w.prefetch(block, span);
        add_half_block<kRun>(w, block, 0, x + block * 32, x_stride, sums);
        ++half;
      }
      if (kIsUsual || half < end) {
        add_half_block<kRun>(w, block, 4, x + block * 32, x_stride, sums);
        ++half;
      }
    } while (!kIsUsual && half < end && half < 2 * part.blocks);
#pragma GCC unroll 2
    for (int s = 0; s < kStrips; ++s) {
      const Scaling scaling = w.template scaling<!kIsUsual>(s, span);
#pragma GCC unroll 8
      for (int t = 0; t < kTokens; ++t) {
        const InputSpan& input = inputs[t * p.spans + span];
        y[t][s] = add_scaled(y[t][s], sums[t][s], scaling.scale, input.scale);
        if (is_affine)
          y[t][s] =
              add_multiple(y[t][s], scaling.offset, static_cast<float>(input.offset) * input.scale);
      }
    }
  }
  for_outputs([](const Floats& sum, float* output) { store(sum, output); });
}

bool is_usual(const IntegerProduct& p) { return p.blocks_per_span == 1 && p.offsets == nullptr; }

// All the columns, for the strips from a tile on.
Part whole_part(const IntegerProduct& p, int64_t tile) {
  return {0,
          p.blocks,
          0,
          p.spans,
          p.output + tile * 16,
          tile + kPanelTiles <= p.tiles ? kStrips : kStripsPerTile};
}

template <int kBits, int kRun, bool kIsUsual>
[[gnu::flatten, gnu::noinline]] void multiply_directly(const IntegerProduct& product) {
  const IntegerProduct p = product;  // A copy, which no store of an output can change.
  for (int64_t tile = 0; tile < p.tiles; tile += kPanelTiles) {
    Strips<kBits> w(p, tile);
    for (int64_t token = 0; token < p.tokens; ++token)
      multiply_tokens<kRun, kIsUsual, 1>(p, w, whole_part(p, tile), token);
  }
}

template <int kRun, bool kIsUsual>
[[gnu::flatten, gnu::noinline]] void multiply_panel(const IntegerProduct& p, const Panel& panel,
                                                    const Part& part) {
  for (int64_t token = 0; token < p.tokens; token += kPanelTokens<kRun>)
    multiply_tokens<kRun, kIsUsual, kPanelTokens<kRun>>(p, panel, part, token);
}

using PanelKernel = void (*)(const IntegerProduct&, const Panel&, const Part&);

template <int kBits>
[[gnu::noinline]] void multiply_by_panels(const IntegerProduct& p, PanelKernel kernel) {
  Panel panel;
  const auto spans_in = [&](int64_t blocks) {
    return p.blocks_per_span == 0 ? 2 * blocks
                                  : (blocks + p.blocks_per_span - 1) / p.blocks_per_span;
  };
  const int64_t most_blocks =
      kPanelBlocks - (p.blocks_per_span == 0 ? 0 : kPanelBlocks % p.blocks_per_span);
  for (int64_t tile = 0; tile < p.tiles; tile += kPanelTiles) {
    Strips<kBits> w(p, tile);
    for (Part part = whole_part(p, tile); part.first_block < p.blocks;
         part.first_block += most_blocks) {
      const int64_t left = p.blocks - part.first_block;
      part.blocks = left < most_blocks ? left : most_blocks;
      part.spans = spans_in(part.blocks);
      panel.fill(w, part, p.offsets != nullptr);
      kernel(p, panel, part);
      part.first_span += part.spans;
    }
  }
}

template <int kBits, int kRunWithoutVnni>
void multiply(const IntegerProduct& p) {
  constexpr int kRun = INGOT_VNNI ? 4 : kRunWithoutVnni;
  // Rare grids share slower loops, which keeps the library small.
  constexpr int kUnusualRun = kBits == 4 && kRun == 2 ? kInNibbles : kRun;
  if (p.tokens >= kFewestPanelTokens && p.blocks_per_span <= kPanelBlocks) {
    return multiply_by_panels<kBits>(
        p, is_usual(p) ? multiply_panel<kRun, true> : multiply_panel<kRun, false>);
  }
  is_usual(p) ? multiply_directly<kBits, kRun, kBits != 8>(p)
              : multiply_directly<kBits, kUnusualRun, false>(p);
}

}  // namespace
}  // namespace any_grid

void INGOT_ANY_KERNEL(const IntegerProduct& product) {
  using any_grid::kInNibbles;
  using any_grid::multiply;
  const int largest = product.levels->largest;
  switch (product.levels->bits) {
    case 2:
      return multiply<2, 4>(product);
    case 3:
      return multiply<3, 4>(product);
    case 4:
      if (largest < 32) return multiply<4, 4>(product);
      return largest < 64 ? multiply<4, 2>(product) : multiply<4, kInNibbles>(product);
    case 5:
      return multiply<5, 4>(product);
    case 6:
      return multiply<6, 2>(product);
    default:
      return multiply<8, kInNibbles>(product);
  }
}

}  // namespace ingot::cpu
