#pragma once

// The inner loop of integer products whose weights have a scale in each block.

#include "runtime/cuda/kernels/product_stage.cuh"

namespace ingot::cuda {

// Where converting is slow, a block's sum starts as the bits of a float whose last place is 1. One
// subtraction then converts it, exactly.
inline constexpr int kSpanStart = kConvertsIntegersQuickly ? 0 : 0x4B400000;

__device__ inline float float_of_span(int sum) {
  return kConvertsIntegersQuickly ? static_cast<float>(sum) : std::bit_cast<float>(sum) - 0x1.8p23f;
}

// What a Format's sums are multiplied by in the end. A power of two changes no rounding, though a
// sum from 2^124 up may overflow before it.
template <class Format>
__device__ inline float unit_of(const Format& format) {
  return std::bit_cast<float>((127 - format.shift()) << 23);
}

template <class ToFloat>
__device__ inline void add_span(const int (&span)[4], const ToFloat& to_float, float2 of_rows,
                                float2 of_tokens, float (&sums)[4]) {
  sums[0] = fmaf(to_float(span[0]), of_rows.x * of_tokens.x, sums[0]);
  sums[1] = fmaf(to_float(span[1]), of_rows.x * of_tokens.y, sums[1]);
  sums[2] = fmaf(to_float(span[2]), of_rows.y * of_tokens.x, sums[2]);
  sums[3] = fmaf(to_float(span[3]), of_rows.y * of_tokens.y, sums[3]);
}

// A Format is made from the Product. Its unpack() turns one block of a tile into signed bytes that
// are 2^shift() times the codes' values, and its scale_pair() gives the scales of a lane's two
// rows. One with kHasManyPieces leaves registers for fewer blocks in flight, and only one that
// kIsLean leaves them for all of a block's products.
template <class Format, WarpShape kWarpShape>
struct BlockMultiplier {
  static constexpr WarpShape kShape = kWarpShape;
  static constexpr bool kIntegers = true;
  static constexpr bool kMayHaveUnits = Format::kMayHaveUnits;
  using View = StageView<kShape, true>;

  const Format format;
  float sums[kShape.tiles][kShape.records][4] = {};

  __device__ explicit BlockMultiplier(const Product& a) : format(a) {}
  __device__ float unit() const { return unit_of(format); }

  __device__ void add(const View& view, const ProductMatrix& /*matrix*/) {
    // A warp with few outputs needs many blocks in flight. One with many has registers for a table
    // or for several blocks, but not for both.
    constexpr int kUnrolled = kShape.records == 1 && !Format::kHasManyPieces ? 2 : 1;
    const int quads = kShape.tiles > 1 && kMayHaveUnits ? 0 : view.blocks / 4;
    INGOT_UNROLL(kUnrolled)
    for (int quad = 0; quad < quads; ++quad) {
#pragma unroll
      for (int step = 0; step < 4; ++step) add_block(view, quad, step);
    }
    INGOT_UNROLL(1)
    for (int block = 4 * quads; block < view.blocks; ++block)
      add_block(view, block >> 2, block & 3);
  }

  __device__ void add_block(const View& view, int quad, int step) {
    uint32_t weights[kShape.tiles][4];
    float2 scales[kShape.tiles];
#pragma unroll
    for (int tile = 0; tile < kShape.tiles; ++tile) {
      format.unpack(view.codes(tile), 4 * quad + step, weights[tile]);
      scales[tile] = format.scale_pair(view, tile, quad, step);
    }
#pragma unroll
    for (int record = 0; record < kShape.records; ++record) {
      // Sums that do not start at zero take registers too.
      if ((!Format::kIsLean || !kConvertsIntegersQuickly) && record == 4) scheduling_barrier();
      const uint2 inputs = view.inputs(record, quad, step);
      const float2 input_scales = view.numbers(record, quad, step);
#pragma unroll
      for (int tile = 0; tile < kShape.tiles; ++tile) {
        int span[4] = {kSpanStart, kSpanStart, kSpanStart, kSpanStart};
        mma_s8(span, weights[tile], inputs.x, inputs.y);
        add_span(span, float_of_span, scales[tile], input_scales, sums[tile][record]);
      }
    }
  }
};

}  // namespace ingot::cuda
