#pragma once

// An integer product of one token by weights that have a scale in each block.
//
// A matrix of 4,096 rows has two tiles for each processor of a large GPU, and two warps are too
// slow to keep up with memory. So several warps take slices of each tile's blocks. They leave each
// block's two factors in the place of its codes, and another warp adds their products up, in order.
//
// A block's first tile_warps * slices warps multiply. Those that sum follow, and then those that
// copy.

#include "runtime/cuda/kernels/block_multiplier.cuh"
#include "runtime/cuda/kernels/product_frame.cuh"

namespace ingot::cuda {

using TokenView = StageView<kOneToken, true>;

// Where a pair of rows has its factors: the two sums of codes, and the two products of scales.
__device__ inline float4& factors_at(const TokenView& view, int block, int pair) {
  return writable_at<float4>(const_cast<uint8_t*>(view.codes(0)) + block * view.a.block_bytes +
                             pair * sizeof(float4));
}

// Lane 4g + t gets those of the quad's block t. The tensor cores' columns 2t and 2t + 1, which are
// that lane's, hold that block's inputs.
template <class Format>
__device__ inline float4 factors_of_quad(const Format& format, const TokenView& view, int quad) {
  const uint2 inputs = view.inputs(0, quad, lane_index() / 8);
  const int t = lane_index() % 4;
  int own[2] = {};
#pragma unroll
  for (int step = 0; step < 4; ++step) {
    uint32_t weights[4];
    format.unpack(view.codes(0), 4 * quad + step, weights);
    int span[4] = {kSpanStart, kSpanStart, kSpanStart, kSpanStart};
    mma_s8(span, weights, inputs.x, inputs.y);
    if (step == 0 || step == t) own[0] = span[0], own[1] = span[2];
  }
  const int step = std::min(t, view.blocks - 1 - 4 * quad);
  const float2 scales = format.scale_pair(view, 0, quad, step);
  const float input_scale = view.numbers(0, quad, step).x;
  return {float_of_span(own[0]), float_of_span(own[1]), scales.x * input_scale,
          scales.y * input_scale};
}

template <class Format>
__device__ inline void multiply_slices(const Product& a, int warp) {
  // Quads. No load can start before an earlier store, but a table leaves registers for only one.
  constexpr int kAtOnce = Format::kMayHaveUnits ? 1 : 2;
  const Format format(a);
  const int slice = warp / a.tile_warps;
  const int tile = warp - slice * a.tile_warps;
  INGOT_UNROLL(1)
  for (RingCursor next = {a}; !next.done(); next.advance()) {
    const auto view = view_of<TokenView>(next, tile, 0);
    const int last = (view.blocks - 1) / 4;
    wait(next.filled(), next.parity, a.bounds_waits);
    INGOT_UNROLL(1)
    for (int first = kAtOnce * slice; first <= last; first += kAtOnce * a.slices) {
      float4 factors[kAtOnce];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i)
        factors[i] = factors_of_quad(format, view, std::min(first + i, last));
      __syncwarp();
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i)
        factors_at(view, 4 * std::min(first + i, last) + lane_index() % 4, lane_index() / 4) =
            factors[i];
    }
    arrive(next.multiplied());
  }
}

// Each eight lanes take a tile.
__device__ inline void sum_factors(const Product& a, int summer, float unit) {
  constexpr int kAtOnce = 8;
  const int pair = lane_index() % 8;
  const int own_tile = summer * kTilesOfSummingWarp + lane_index() / 8;
  const int tile = std::min(own_tile, a.tile_warps - 1);
  for (RingCursor next = {a}; !next.done();) {
    const Band band = band_of_item(a, next.item);
    const int row = (band.first_tile + tile) * 16 + 2 * pair;
    if (a.adds_to_output && row < band.matrix.rows) prefetch_near(band.matrix.output + row);
    float sums[1][4] = {};
    do {
      const auto view = view_of<TokenView>(next, tile, 0);
      const auto add = [&](int block) {
        const float4 factors = factors_at(view, block, pair);
        sums[0][0] = fmaf(factors.x, factors.z, sums[0][0]);
        sums[0][2] = fmaf(factors.y, factors.w, sums[0][2]);
      };
      wait(next.multiplied(), next.parity, a.bounds_waits);
      int block = 0;
      INGOT_UNROLL(1)
      for (; block + kAtOnce <= view.blocks; block += kAtOnce) {
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i) add(block + i);
      }
      INGOT_UNROLL(1)
      for (; block < view.blocks; ++block) add(block);
      arrive(next.emptied());
    } while (next.advance());
    if (own_tile != tile) continue;
    write_outputs<kOneToken, true>(a, band.matrix, row, 0, unit, sums);
  }
}

template <class Format>
__global__ __launch_bounds__(kSplitWarps* kWarpSize,
                             kTokenBlocks) void product_in_slices(INGOT_ARGUMENTS(Product) a) {
  let_next_kernel_start();
  const int multiplying_warps = a.tile_warps * a.slices;
  const int summing_warps = (a.tile_warps + kTilesOfSummingWarp - 1) / kTilesOfSummingWarp;
  initialize_ring(a, summing_warps, multiplying_warps);
  const int warp = uniform_warp_index();
  const int summer = warp - multiplying_warps;
  const int copier = summer - summing_warps;
  const bool copies = copier >= 0 && copier < a.copy_warps;
  RingCursor next = {a};
  if (copies) start_ring<Format::kMayHaveUnits>(next, copier);
  round_own_inputs<true>(a);
  wait_for_earlier_kernels();
  if (summer < 0) {
    multiply_slices<Format>(a, warp);
  } else if (copier < 0) {
    sum_factors(a, summer, unit_of(Format(a)));
  } else if (copies) {
    keep_ring_full<Format::kMayHaveUnits>(next, copier);
  }
}

// The kernel for a Format of BlockMultiplier's.
template <class Format>
Kernel<Product> block_product_kernel(WarpShape shape) {
  return shape == kOneToken ? kernel_of<Product>(product_in_slices<Format>)
                            : batch_kernel<BlockMultiplier, Format, true>(shape);
}

}  // namespace ingot::cuda
