// The kernel for many tokens. It is built for dot products and for i8mm.
//
// Some blocks of two tiles are decoded once, into a panel of signed bytes, so one loop serves every
// format. Four tokens at a time are then copied into a batch. Both are in the order that the loop
// reads them in. It keeps a strip of 8 rows by those 4 tokens in registers: eight vectors of
// integer sums, and eight of float totals.

#include "runtime/cpu/arm/builds.h"
#include "runtime/cpu/arm/weights.h"

namespace ingot::cpu::arm {
namespace {

constexpr int kPanelTiles = 2;
constexpr int kStripRows = 8;
constexpr int kStripsPerTile = 16 / kStripRows;
constexpr int kBatchTokens = 4;
static_assert(kBatchTokens - 1 <= kSpareTokens);

// A cell is one vector of a strip's sums. With sdot it is four rows of one token. With smmla it is
// two rows of one token, and then those rows of the next.
#ifdef __ARM_FEATURE_MATMUL_INT8
constexpr int kCellRows = 2;
#else
constexpr int kCellRows = 4;
#endif
constexpr int kCellTokens = 4 / kCellRows;
constexpr int kAcross = kStripRows / kCellRows;    // Cells side by side, for the same tokens.
constexpr int kDown = kBatchTokens / kCellTokens;  // Cells for the same rows.

template <class Vector>
using Cells = Vector[kDown][kAcross];

// Calls body(down, across) for each cell.
template <class Body>
void for_cells(const Body& body) {
#pragma GCC unroll 8
  for (int i = 0; i < kDown * kAcross; ++i) body(i / kAcross, i % kAcross);
}

// Half a block, or 16 columns: of a strip, and of a batch.
using HalfWeights = int8x16_t[kStripRows];
using HalfInputs = int8x16_t[kBatchTokens];

#ifdef __ARM_FEATURE_MATMUL_INT8

// An operand of smmla is two rows, or two tokens, by eight columns.
void place_quad(const int8x16_t (&steps)[kStepsPerHalf], int quad, HalfWeights& weights) {
#pragma GCC unroll 2
  for (int eight = 0; eight < 2; ++eight) {
    const int32x4_t left = vreinterpretq_s32_s8(steps[2 * eight]);
    const int32x4_t right = vreinterpretq_s32_s8(steps[2 * eight + 1]);
    weights[eight * kAcross + 2 * quad] = vreinterpretq_s8_s32(vzip1q_s32(left, right));
    weights[eight * kAcross + 2 * quad + 1] = vreinterpretq_s8_s32(vzip2q_s32(left, right));
  }
}

void place_inputs(const HalfInputs& tokens, HalfInputs& inputs) {
#pragma GCC unroll 2
  for (int down = 0; down < kDown; ++down) {
    const int64x2_t first = vreinterpretq_s64_s8(tokens[2 * down]);
    const int64x2_t second = vreinterpretq_s64_s8(tokens[2 * down + 1]);
    inputs[down] = vreinterpretq_s8_s64(vzip1q_s64(first, second));
    inputs[kDown + down] = vreinterpretq_s8_s64(vzip2q_s64(first, second));
  }
}

void place_floats(float32x4_t rows, int quad, float32x4_t (&cells)[kAcross]) {
  cells[2 * quad] = vcombine_f32(vget_low_f32(rows), vget_low_f32(rows));
  cells[2 * quad + 1] = vcombine_f32(vget_high_f32(rows), vget_high_f32(rows));
}

void add_half(const HalfWeights& weights, const HalfInputs& inputs, Cells<int32x4_t>& sums) {
#pragma GCC unroll 2
  for (int eight = 0; eight < 2; ++eight) {
    for_cells([&](int down, int across) {
      sums[down][across] = vmmlaq_s32(sums[down][across], inputs[eight * kDown + down],
                                      weights[eight * kAcross + across]);
    });
  }
}

#else

void place_quad(const int8x16_t (&steps)[kStepsPerHalf], int quad, HalfWeights& weights) {
#pragma GCC unroll 4
  for (int step = 0; step < kStepsPerHalf; ++step) weights[step * kAcross + quad] = steps[step];
}

void place_inputs(const HalfInputs& tokens, HalfInputs& inputs) {
#pragma GCC unroll 4
  for (int token = 0; token < kBatchTokens; ++token) inputs[token] = tokens[token];
}

void place_floats(float32x4_t rows, int quad, float32x4_t (&cells)[kAcross]) { cells[quad] = rows; }

template <int kStep = 0>
void add_half(const HalfWeights& weights, const HalfInputs& inputs, Cells<int32x4_t>& sums) {
  for_cells([&](int down, int across) {
    sums[down][across] =
        vdotq_laneq_s32(sums[down][across], weights[kStep * kAcross + across], inputs[down], kStep);
  });
  if constexpr (kStep + 1 < kStepsPerHalf) add_half<kStep + 1>(weights, inputs, sums);
}

#endif

// From a value for each token of the batch, to one for each lane of these cells.
template <class Vector>
Vector for_lanes(Vector of_tokens, int down) {
  const auto first = of_tokens[down * kCellTokens];
  const auto last = of_tokens[(down + 1) * kCellTokens - 1];
  return Vector{first, first, last, last};
}

// The columns that a panel holds: whole spans, or a piece of a row's only span.
struct Part {
  int64_t first_half;
  int64_t halves;
  int64_t first_span;
  int64_t spans;
};

// A strip's share of the panel. Halves and spans count from the part's first.
struct Strip {
  HalfWeights weights[2 * kPanelBlocks];
  float32x4_t scales[kPanelBlocks][kAcross];
  float32x4_t offsets[kPanelBlocks][kAcross];
};

template <class Codes>
[[gnu::flatten, gnu::noinline]] void fill_weights(const Codes codes, const uint8_t* block,
                                                  int64_t blocks, Strip* strips) {
  for (int64_t i = 0; i < blocks; ++i, block += Codes::kBlockBytes) {
#pragma GCC unroll 4
    for (int quad = 0; quad < kQuads; ++quad) {
      int8x16_t steps[2][kStepsPerHalf];
#pragma GCC unroll 8
      for (int step = 0; step < 2 * kStepsPerHalf; ++step)
        steps[step / kStepsPerHalf][step % kStepsPerHalf] = codes.weights(block, quad, step);
      place_quad(steps[0], quad % 2, strips[quad / 2].weights[2 * i]);
      place_quad(steps[1], quad % 2, strips[quad / 2].weights[2 * i + 1]);
    }
  }
}

[[gnu::flatten]] void fill_scales(const IntegerProduct& p, int64_t tile, const Part& part,
                                  Strip* strips) {
  const auto fill = [&](const GroupValues& values, auto member) {
    for (int64_t span = 0; span < part.spans; ++span) {
      const RowFloats rows = values.of_span(part.first_span + span);
#pragma GCC unroll 4
      for (int quad = 0; quad < kQuads; ++quad)
        place_floats(rows.of_quad[quad], quad % 2, (strips[quad / 2].*member)[span]);
    }
  };
  fill(GroupValues::scales(p, tile), &Strip::scales);
  if (p.offsets != nullptr) fill(GroupValues::offsets(p, tile), &Strip::offsets);
}

// Four tokens in a part's columns. Those past the product's last are computed, and dropped.
struct Batch {
  // A lane for each token.
  struct Span {
    int32x4_t starts;
    float32x4_t scales;
  };
  HalfInputs inputs[2 * kPanelBlocks];
  Span spans[kPanelBlocks];
  float32x4_t totals[kPanelBlocks];  // Of each span's inputs, which the weights' offsets multiply.
};

[[gnu::flatten, gnu::noinline]] void fill_batch(const IntegerProduct& p, const Part part,
                                                int64_t token, int32_t start_factor, Batch& batch) {
  const int64_t stride = p.blocks * 32;
  const int64_t spans = p.spans;
  const bool is_affine = p.offsets != nullptr;
  const InputSpan* first_span = p.input_spans + token * spans + part.first_span;
  const int8_t* inputs = p.inputs + token * stride + part.first_half * 16;
  for (int64_t block = 0; block < part.halves / 2; ++block, inputs += 32) {
    HalfInputs tokens[2];
#pragma GCC unroll 8
    for (int i = 0; i < 2 * kBatchTokens; ++i)
      tokens[i % 2][i / 2] = vld1q_s8(inputs + i / 2 * stride + i % 2 * 16);
    place_inputs(tokens[0], batch.inputs[2 * block]);
    place_inputs(tokens[1], batch.inputs[2 * block + 1]);
  }
  for (int64_t span = 0; span < part.spans; ++span) {
    // An InputSpan is a scale and then an offset.
    const auto of_token = [&](int t) {
      return vld1_s32(reinterpret_cast<const int32_t*>(first_span + t * spans + span));
    };
    const int32x4_t front = vcombine_s32(of_token(0), of_token(1));
    const int32x4_t back = vcombine_s32(of_token(2), of_token(3));
    const float32x4_t scales = vreinterpretq_f32_s32(vuzp1q_s32(front, back));
    const int32x4_t offsets = vuzp2q_s32(front, back);
    batch.spans[span] = {offsets * start_factor, scales};
    if (is_affine) batch.totals[span] = vcvtq_f32_s32(offsets) * scales;
  }
}

// Where a strip's outputs for a batch lie. Between parts they hold what has been summed so far.
class Outputs {
 public:
  // The tokens past the product's last go to `spare`.
  Outputs(const IntegerProduct& p, int64_t token, int64_t tile, float* spare) {
    for (int t = 0; t < kBatchTokens; ++t)
      rows_[t] =
          token + t < p.tokens ? p.output + (token + t) * p.output_stride + tile * 16 : spare;
  }

  void next_strip() {
    for (float*& row : rows_) row += kStripRows;
  }

  float32x4_t load(int down, int across) const {
    if constexpr (kCellTokens == 1) return vld1q_f32(at(down, across));
    return vcombine_f32(vld1_f32(at(2 * down, across)), vld1_f32(at(2 * down + 1, across)));
  }

  void store(const Cells<float32x4_t>& cells) const {
    const Outputs own = *this;  // A copy, which no store can change.
    for_cells([&](int down, int across) {
      if constexpr (kCellTokens == 1) return vst1q_f32(own.at(down, across), cells[down][across]);
      vst1_f32(own.at(2 * down, across), vget_low_f32(cells[down][across]));
      vst1_f32(own.at(2 * down + 1, across), vget_high_f32(cells[down][across]));
    });
  }

 private:
  float* at(int token, int across) const { return rows_[token] + across * kCellRows; }

  float* rows_[kBatchTokens];
};

void start_span(const Batch& batch, int64_t span, Cells<int32x4_t>& sums) {
  for_cells([&](int down, int across) {
    sums[down][across] = for_lanes(batch.spans[span].starts, down);
  });
}

void add_blocks(const Strip& strip, const Batch& batch, int64_t first_half, int64_t end_half,
                Cells<int32x4_t>& sums) {
  const HalfWeights* weights = strip.weights + first_half;
  const HalfInputs* inputs = batch.inputs + first_half;
  do {
    add_half(weights[0], inputs[0], sums);
    add_half(weights[1], inputs[1], sums);
    weights += 2;
    inputs += 2;
  } while (inputs != batch.inputs + end_half);
}

void end_span(const Strip& strip, const Batch& batch, int64_t span, bool is_affine,
              const Cells<int32x4_t>& sums, Cells<float32x4_t>& totals) {
  for_cells([&](int down, int across) {
    totals[down][across] =
        add_scaled(totals[down][across], sums[down][across], strip.scales[span][across],
                   for_lanes(batch.spans[span].scales, down));
  });
  if (!is_affine) return;
  for_cells([&](int down, int across) {
    totals[down][across] = vfmaq_f32(totals[down][across], strip.offsets[span][across],
                                     for_lanes(batch.totals[span], down));
  });
}

// Adds a part of whole spans to the outputs.
template <bool kIsUsual>
[[gnu::flatten, gnu::noinline]] void add_spans(const IntegerProduct& p, const Part& part,
                                               const Strip& strip, const Batch& batch,
                                               const Outputs& outputs) {
  Cells<float32x4_t> totals = {};
  if (part.first_half > 0)
    for_cells([&](int down, int across) { totals[down][across] = outputs.load(down, across); });
  for (int64_t span = 0; span < part.spans; ++span) {
    Cells<int32x4_t> sums;
    start_span(batch, span, sums);
    if constexpr (kIsUsual) {
      add_half(strip.weights[2 * span], batch.inputs[2 * span], sums);
      add_half(strip.weights[2 * span + 1], batch.inputs[2 * span + 1], sums);
    } else if (p.blocks_per_span == 0) {
      add_half(strip.weights[span], batch.inputs[span], sums);
    } else {
      const int64_t length = 2 * p.blocks_per_span;
      add_blocks(strip, batch, span * length,
                 span + 1 < part.spans ? (span + 1) * length : part.halves, sums);
    }
    end_span(strip, batch, span, !kIsUsual && p.offsets != nullptr, sums, totals);
  }
  outputs.store(totals);
}

// Adds a part of a row's only span. Until the last part, the outputs hold the integer sums' bits.
[[gnu::flatten, gnu::noinline]] void add_to_one_span(const IntegerProduct& p, const Part& part,
                                                     const Strip& strip, const Batch& batch,
                                                     const Outputs& outputs) {
  Cells<int32x4_t> sums;
  if (part.first_half == 0) {
    start_span(batch, 0, sums);
  } else {
    for_cells([&](int down, int across) {
      sums[down][across] = vreinterpretq_s32_f32(outputs.load(down, across));
    });
  }
  add_blocks(strip, batch, 0, part.halves, sums);
  Cells<float32x4_t> results = {};
  if (part.first_half + part.halves == 2 * p.blocks) {
    end_span(strip, batch, 0, p.offsets != nullptr, sums, results);
  } else {
    for_cells([&](int down, int across) {
      results[down][across] = vreinterpretq_f32_s32(sums[down][across]);
    });
  }
  outputs.store(results);
}

// The part that starts at this half of a block. The lengths of spans are powers of two, unless
// there is only one.
Part part_from(const IntegerProduct& p, int64_t first_half) {
  const int64_t span_halves = p.blocks_per_span == 0 ? 1 : 2 * p.blocks_per_span;
  const int64_t most = span_halves == 1 ? kPanelBlocks : 2 * kPanelBlocks;
  const int64_t left = 2 * p.blocks - first_half;
  const int64_t halves = left < most ? left : most;
  return {first_half, halves, first_half / span_halves, (halves + span_halves - 1) / span_halves};
}

void multiply_part(const IntegerProduct& p, int64_t first_tile, int64_t tiles, const Part& part) {
  Strip panel[kPanelTiles * kStripsPerTile];
  int32_t start_factor = 0;
  for (int64_t i = 0; i < tiles; ++i) {
    with_codes(p, [&]<class Codes>(const Codes& codes) {
      const int64_t block = (first_tile + i) * p.blocks + part.first_half / 2;
      fill_weights(codes, p.codes + block * Codes::kBlockBytes, part.halves / 2,
                   panel + i * kStripsPerTile);
      start_factor = Codes::start_factor(p.offsets != nullptr);
    });
    fill_scales(p, first_tile + i, part, panel + i * kStripsPerTile);
  }
  const auto add = p.spans == 1  ? add_to_one_span
                   : is_usual(p) ? add_spans<true>
                                 : add_spans<false>;
  float spare[kPanelTiles * 16] = {};
  Batch batch;
  for (int64_t token = 0; token < p.tokens; token += kBatchTokens) {
    fill_batch(p, part, token, start_factor, batch);
    Outputs outputs(p, token, first_tile, spare);
    for (int64_t strip = 0; strip < tiles * kStripsPerTile; ++strip, outputs.next_strip())
      add(p, part, panel[strip], batch, outputs);
  }
}

}  // namespace

void INGOT_KERNEL(const IntegerProduct& product) {
  for (int64_t tile = 0; tile < product.tiles; tile += kPanelTiles) {
    const int64_t left = product.tiles - tile;
    for (int64_t half = 0; half < 2 * product.blocks;) {
      const Part part = part_from(product, half);
      multiply_part(product, tile, left < kPanelTiles ? left : kPanelTiles, part);
      half += part.halves;
    }
  }
}

}  // namespace ingot::cpu::arm
