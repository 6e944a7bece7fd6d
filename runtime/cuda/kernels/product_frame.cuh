#pragma once

// The frame of every product kernel: its warps' roles, and the writing of outputs.

#include "core/quant/grids.h"
#include "runtime/cuda/kernels/input_records.cuh"
#include "runtime/cuda/kernels/product_ring.cuh"
#include "runtime/cuda/kernels/product_stage.cuh"

namespace ingot::cuda {

// For a single token, a processor holds a block of one product and a block of the next.
inline constexpr int kTokenBlocks = kKernelsOverlap ? 2 : 1;

// Where a block keeps the inputs that it has rounded itself.
__device__ inline uint8_t* own_records(const Product& a) {
  return dynamic_shared_memory() + a.own_inputs_at;
}
__device__ inline float* own_term(const Product& a) {
  return reinterpret_cast<float*>(own_records(a)) - 1;
}

// `sums` are those of one tile, in which this lane has the rows from `row` and the tokens from
// `token`, two of each. Every load starts before the first store, which could otherwise change what
// it reads.
template <WarpShape kShape, bool kIntegers>
__device__ inline void write_outputs(const Product& a, const ProductMatrix& matrix, int row,
                                     int token, float unit,
                                     const float (&sums)[kShape.records][4]) {
  constexpr int kCount = std::min(kShape.tokens(), 2 * kShape.records);
  if (row >= matrix.rows) return;
  const float* token_terms = kCount == 1 && a.rounds_inputs ? own_term(a) : a.token_terms;
  const auto for_tokens = [&](const auto& visit) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if (const int ahead = i / 2 * 8 + i % 2; token + ahead < a.tokens) visit(i, ahead);
    }
  };
  const int second = row + 1 < matrix.rows ? 1 : 0;
  const auto pair_at = [&](const float* first) { return float2{first[0], first[second]}; };
  float2 y[kCount];
#pragma unroll
  for (int i = 0; i < kCount; ++i)
    y[i] = {sums[i / 2][i % 2] * unit, sums[i / 2][2 + i % 2] * unit};
  if (!kIntegers) {
    for_tokens([&](int i, int ahead) {
      const float factor = token_terms[token + ahead] * matrix.tensor_scale;
      y[i] = {y[i].x * factor, y[i].y * factor};
    });
  } else if (matrix.row_sums != nullptr) {
    const float2 row_sums = pair_at(matrix.row_sums + row);
    for_tokens([&](int i, int ahead) {
      const float term = token_terms[token + ahead];
      y[i] = {y[i].x + term * row_sums.x, y[i].y + term * row_sums.y};
    });
  }
  if (matrix.bias != nullptr) {
    const float2 bias = pair_at(matrix.bias + row);
    for (float2& each : y) each = {each.x + bias.x, each.y + bias.y};
  }
  float* output = matrix.output + int64_t{token} * matrix.rows + row;
  const int last = a.tokens - 1 - token;
  if (a.adds_to_output && last >= 0) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const float2 before = pair_at(output + std::min(i / 2 * 8 + i % 2, last) * matrix.rows);
      y[i] = {before.x + y[i].x, before.y + y[i].y};
    }
  }
  if (matrix.rows % 2 == 0 && is_aligned(matrix.output, 8)) {
    for_tokens([&](int i, int ahead) { writable_at<float2>(output + ahead * matrix.rows) = y[i]; });
    return;
  }
  for_tokens([&](int i, int ahead) {
    output[ahead * matrix.rows] = y[i].x;
    if (second != 0) output[ahead * matrix.rows + 1] = y[i].y;
  });
}

// Every thread of a block for a single token calls it.
template <bool kIntegers>
__device__ inline void round_own_inputs(const Product& a) {
  if (!a.rounds_inputs) return;
  InputLayout layout = a.input_layout;
  layout.integers = kIntegers;
  layout.record_tokens = layout.unit_records = layout.group_records = 1;
  const TokenSlots slots(layout, own_records(a), 0, own_term(a));
  if constexpr (kIntegers) {
    RowReader::Fetched fetched;
    const RowReader row(a.source, 0, &fetched);
    const QuantSpec spec = KnownGrid<grids::kBlockInt8>::of({});
    const GroupRanges ranges(row, spec);
    row.read_ahead(fetched, [&](int first, const Octet& x) {
      write_codes(spec, ranges, row.columns(), first, x, slots);
    });
  } else {
    write_halves<NoGrid>(RowReader(a.source, 0), {}, slots, 0, 1);
  }
  __syncthreads();
}

template <class View>
__device__ inline View view_of(const RingCursor& place, int first_tile, int token_warp) {
  const Product& a = place.a;
  return {a,
          place.stage(),
          View::kSingle && a.rounds_inputs
              ? own_records(a) + place.first_block * View::kRecordBytes
              : place.stage() + a.stage.inputs_at + token_warp * View::kWarpBytes,
          first_tile,
          place.first_block,
          place.blocks()};
}

// A Multiplier is made from the Product. It has kShape, kIntegers, kMayHaveUnits, `sums`, which
// count in unit(), and add(view, matrix) for one stage.
template <class Multiplier>
__global__ __launch_bounds__(kProductWarps* kWarpSize,
                             Multiplier::kShape == kOneToken
                                 ? kTokenBlocks
                                 : 1) void product(INGOT_ARGUMENTS(Product) a) {
  constexpr WarpShape kShape = Multiplier::kShape;
  constexpr bool kIntegers = Multiplier::kIntegers;
  using View = StageView<kShape, kIntegers>;
  let_next_kernel_start();
  const int multiplying_warps = a.tile_warps * a.token_warps;
  initialize_ring(a, multiplying_warps);
  const int warp = uniform_warp_index();
  const int copier = warp - multiplying_warps;
  const bool copies = copier >= 0 && copier < a.copy_warps;
  RingCursor next = {a};
  if (copies) start_ring<Multiplier::kMayHaveUnits>(next, copier);
  if constexpr (View::kSingle) round_own_inputs<kIntegers>(a);
  if (copies) keep_ring_full<Multiplier::kMayHaveUnits>(next, copier);
  if (copier >= 0) return;

  const int token_warp = View::kSingle ? 0 : warp / a.tile_warps;
  const int first_tile = (warp - token_warp * a.tile_warps) * kShape.tiles;
  wait_for_earlier_kernels();
  while (!next.done()) {
    Multiplier multiplier(a);
    do {
      const View view = view_of<View>(next, first_tile, token_warp);
      wait(next.filled(), next.parity, a.bounds_waits);
      multiplier.add(view, band_of_item(a, next.item).matrix);
      arrive(next.emptied());
    } while (next.advance());
    const Band band = band_of_item(a, next.item - static_cast<int>(gridDim.x));
#pragma unroll
    for (int tile = 0; tile < kShape.tiles; ++tile) {
      write_outputs<kShape, kIntegers>(
          a, band.matrix, (band.first_tile + first_tile + tile) * 16 + lane_index() / 4 * 2,
          (band.token_group * a.token_warps + token_warp) * kShape.tokens() + lane_index() % 4 * 2,
          multiplier.unit(), multiplier.sums[tile]);
    }
  }
}

// The kernel of Multiplier<Format, shape>, for more than one token.
template <template <class, WarpShape> class Multiplier, class Format, bool kBlockScales = false>
Kernel<Product> batch_kernel(WarpShape shape) {
  return kernel_of<Product>(shape == kEightTokens ? product<Multiplier<Format, kEightTokens>>
                            : shape == kSixteenTokens
                                ? product<Multiplier<Format, kSixteenTokens>>
                                : product<Multiplier<Format, many_tokens(kBlockScales)>>);
}

// The same for any shape.
template <template <class, WarpShape> class Multiplier, class Format>
Kernel<Product> product_kernel(WarpShape shape) {
  return shape == kOneToken ? kernel_of<Product>(product<Multiplier<Format, kOneToken>>)
                            : batch_kernel<Multiplier, Format>(shape);
}

}  // namespace ingot::cuda
