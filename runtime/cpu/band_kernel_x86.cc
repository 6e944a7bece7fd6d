// The kernel for many tokens, which waits for the multipliers. It is built once for each x86
// instruction set, as direct_kernel_x86.cc is.
//
// Two strips of weights are unpacked into a panel that stays in the first-level cache, and holds a
// biased level in each byte, so that one loop serves every format. The bands of tokens stream past
// it from the second-level cache, while the next panel's weights arrive from memory.

#include "runtime/cpu/x86_tiles.h"

namespace ingot::cpu {
namespace banded {
namespace {

using namespace x86;

constexpr int kBand = kLanes == 16 ? kAvx512Band : kAvx2Band;
constexpr int kStrips = 2;
constexpr int kPanelTiles = kStrips / kStripsPerTile;
constexpr int64_t kPanelBlocks = 32;  // At most. In nibbles, a block takes the room of two.

// Where a panel's weights lie in the matrix.
struct Place {
  int64_t tile;
  int64_t first_block;
};

struct Panel {
  Integers steps[kPanelBlocks][kStepsPerBlock][kStrips];
  Floats scales[2 * kPanelBlocks][kStrips];
  Floats offsets[2 * kPanelBlocks][kStrips];
};

int64_t spans_in(const IntegerProduct& p, int64_t blocks) {
  return p.blocks_per_span == 0 ? 2 * blocks : (blocks + p.blocks_per_span - 1) / p.blocks_per_span;
}
int64_t span_at(const IntegerProduct& p, int64_t block) {
  return p.spans == 1 ? 0 : spans_in(p, block);
}

// If only one tile is left, it fills both strips.
template <int kBits>
[[gnu::flatten, gnu::noinline]] void fill(const IntegerProduct& product, Place place,
                                          int64_t blocks, Panel& panel) {
  const IntegerProduct p = product;
  const bool in_nibbles = (kBits == 4 || kBits == 8) && run_for(p.levels->largest) == kInNibbles;
  const int64_t first_span = span_at(p, place.first_block);
  const int64_t spans = spans_in(p, blocks);
#pragma GCC unroll 1
  for (int s = 0; s < kStrips; ++s) {
    const int64_t tile = place.tile + s / kStripsPerTile;
    const int strip = s % kStripsPerTile;
    const Tile<kBits> w(p, tile < p.tiles ? tile : place.tile);
    for (int64_t block = 0; block < blocks; ++block) {
      Integers levels[kStepsPerBlock];
#pragma GCC unroll 8
      for (int step = 0; step < kStepsPerBlock; ++step)
        levels[step] = w.levels(strip, place.first_block + block, step);
#pragma GCC unroll 8
      for (int step = 0; step < kStepsPerBlock; ++step) {
        if (in_nibbles) {
          panel.steps[2 * block][step][s] = low_nibbles(levels[step]);
          panel.steps[2 * block + 1][step][s] = high_nibbles(levels[step]);
        } else {
          panel.steps[block][step][s] = levels[step];
        }
      }
    }
    for (int64_t span = 0; span < spans; ++span) {
      const Scaling scaling = w.scaling(strip, first_span + span, p.offsets != nullptr);
      panel.scales[span][s] = scaling.scale;
      if (p.offsets != nullptr) panel.offsets[span][s] = scaling.offset;
    }
  }
}

// A panel as multiply_part() reads it. With each block, it fetches some lines of the next.
struct PanelReader {
  static constexpr int kWidth = kStrips;
  static constexpr bool kMayBeAffine = true;
  static constexpr bool kIsUnpacked = true;

  const Panel& panel;
  const uint8_t* next;  // In the first of the tiles.
  int64_t tile_stride;
  int64_t lines_per_block;

  static int64_t first_row(int strip) { return int64_t{strip} * kLanes; }
  Integers levels(int strip, int64_t block, int step) const {
    return panel.steps[block][step][strip];
  }
  Integers nibbles(int strip, int64_t block, int step, bool high) const {
    return levels(strip, 2 * block + (high ? 1 : 0), step);
  }
  Scaling scaling(int strip, int64_t span, bool is_affine) const {
    return {panel.scales[span][strip], is_affine ? panel.offsets[span][strip] : Floats{}};
  }
  void fetch_ahead(int64_t /*block*/, int64_t /*span*/) {
#pragma GCC unroll 1
    for (int64_t line = 0; line < lines_per_block; ++line, next += 64) {
      for (int tile = 0; tile < kPanelTiles; ++tile)
        fetch_to_second_level(next + tile * tile_stride);
    }
  }
};

void fetch_scales(const IntegerProduct& p, Place place, int64_t blocks) {
  const int64_t first = span_at(p, place.first_block) >> p.group_shift;
  const int64_t bytes = ((spans_in(p, blocks) >> p.group_shift) + 1) * 16 * p.scale_bytes;
  for (int64_t tile = place.tile; tile < place.tile + kPanelTiles; ++tile) {
    const int64_t start = (tile * p.groups + first) * 16 * p.scale_bytes;
    for (int64_t at = start; at < start + bytes; at += 64) {
      fetch_to_second_level(static_cast<const uint8_t*>(p.scales) + at);
      if (p.offsets != nullptr) fetch_to_second_level(static_cast<const uint8_t*>(p.offsets) + at);
    }
  }
}

void copy_rows(const float* source, int64_t source_stride, int64_t rows, int64_t strips,
               float* target, int64_t target_stride) {
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t at = 0; at < strips * kLanes; at += kLanes)
      store_integers(load_integers(source + row * source_stride + at),
                     target + row * target_stride + at);
  }
}

template <int kRun, Spans kSpans>
[[gnu::flatten, gnu::noinline]] void multiply_panel(const IntegerProduct& product,
                                                    const Panel& panel, Place place, Part part,
                                                    Place next) {
  const IntegerProduct p = product;  // A copy, which no store of an output can change.
  const int64_t bands = (p.tokens + kBand - 1) / kBand;
  const int64_t block_bytes = p.levels->bits * 64;
  const int64_t strips = place.tile + kPanelTiles <= p.tiles ? kStrips : kStripsPerTile;
  const int64_t first_span = span_at(p, place.first_block);
  PanelReader w = {panel, p.codes + (next.tile * p.blocks + next.first_block) * block_bytes,
                   p.blocks * block_bytes, (p.levels->bits + bands - 1) / bands};
  const uint8_t* all_fetched = w.next + part.blocks * block_bytes;
  for (int64_t token = 0; token < p.tokens; token += kBand) {
    if (w.next >= all_fetched) w.lines_per_block = 0;
    const Inputs<kBand> x = {p.inputs + (token * p.blocks + place.first_block * kBand) * 32,
                             p.input_spans + token * p.spans + first_span * kBand};
    float* output = p.output + token * p.output_stride + place.tile * 16;
    for (int t = kBand; t < 2 * kBand; ++t) {
      for (int tile = 0; tile < kPanelTiles; ++tile)
        fetch_to_second_level(output + t * p.output_stride + tile * 16);
    }
    // The last tokens and the last tile go through a whole band of outputs.
    const int64_t rows = p.tokens - token < kBand ? p.tokens - token : kBand;
    const bool is_whole = rows == kBand && strips == kStrips;
    constexpr int64_t kSpareStride = kStrips * kLanes;
    alignas(64) float spare[kBand * kSpareStride];
    if (!is_whole && !part.is_first) {
      for (int64_t at = 0; at < kBand * kSpareStride; at += kLanes) store(Floats{}, spare + at);
      copy_rows(output, p.output_stride, rows, strips, spare, kSpareStride);
    }
    multiply_part<kRun, kSpans, kBand>(p, w, x, part, is_whole ? output : spare,
                                       is_whole ? p.output_stride : kSpareStride);
    if (!is_whole) copy_rows(spare, kSpareStride, rows, strips, output, p.output_stride);
  }
}

using Fill = decltype(&fill<4>);
using MultiplyPanel = decltype(&multiply_panel<8, Spans::kAny>);

Fill fill_for(int bits) {
  constexpr Fill kByBits[] = {{}, {}, fill<2>, fill<3>, fill<4>, fill<5>, fill<6>, {}, fill<8>};
  return kByBits[bits];
}

template <int kRun = 8>
MultiplyPanel multiply_panel_for(int run, Spans spans) {
  if constexpr (!INGOT_VNNI && kRun != kInNibbles) {
    if (run != kRun) return multiply_panel_for<kRun == 2 ? kInNibbles : kRun / 2>(run, spans);
  }
  if (spans == Spans::kOneBlock) return multiply_panel<kRun, Spans::kOneBlock>;
  if (spans == Spans::kWholeBlocks) return multiply_panel<kRun, Spans::kWholeBlocks>;
  return multiply_panel < kRun == 8 ? 4 : kRun, Spans::kAny > ;
}

// Cuts a row into even parts of whole spans, whose panels leave the inputs some of the cache.
int64_t blocks_per_part(const IntegerProduct& p, int run) {
  const int64_t copies = run == kInNibbles ? 2 : 1;
  const int64_t block_bytes = (copies * kStepsPerBlock + 1) * kStrips * int64_t{sizeof(Integers)};
  const int64_t fitting = p.first_level_bytes * 3 / 4 / block_bytes;
  const int64_t most = fitting < kPanelBlocks / copies ? fitting : kPanelBlocks / copies;
  const int64_t unit = p.spans == 1 || p.blocks_per_span == 0 ? 1 : p.blocks_per_span;
  const int64_t units = (p.blocks + unit - 1) / unit;
  const int64_t most_units = most > unit ? most / unit : 1;
  const int64_t parts = (units + most_units - 1) / most_units;
  return (units + parts - 1) / parts * unit;
}

void multiply(const IntegerProduct& p) {
  static_assert(2 * kLongestBandedSpan <= kPanelBlocks * 32);
  const int run = run_for(p.levels->largest);
  const Fill fill_panel = fill_for(p.levels->bits);
  const MultiplyPanel multiply_bands = multiply_panel_for(run, spans_of(p));
  const int64_t step = blocks_per_part(p, run);
  Panel panel;
  // A part of the inputs stays in the second-level cache for all the tiles.
  for (int64_t first = 0; first < p.blocks; first += step) {
    const bool is_last = first + step >= p.blocks;
    const Part part = {is_last ? p.blocks - first : step, first == 0, is_last};
    for (int64_t tile = 0; tile < p.tiles; tile += kPanelTiles) {
      Place next = {tile + kPanelTiles, first};
      if (next.tile >= p.tiles) next = is_last ? Place{p.tiles, 0} : Place{0, first + step};
      fill_panel(p, {tile, first}, part.blocks, panel);
      fetch_scales(p, next, part.blocks);
      multiply_bands(p, panel, {tile, first}, part, next);
    }
  }
}

}  // namespace
}  // namespace banded

void INGOT_BAND_KERNEL(const IntegerProduct& product) { banded::multiply(product); }

}  // namespace ingot::cpu
