#pragma once

// Products with packed weights, for any number of tokens.
//
// Some warps of a block copy weights and inputs into a ring of stages in shared memory, and others
// multiply them on the tensor cores. One thread adds up all the terms of an output, in order. So
// an output has the same bits in every shape, and integer products have the CPU's.

#include <algorithm>
#include <cstdint>

#include "core/quant/formats/pieces.h"
#include "core/quant/scheme.h"
#include "runtime/cuda/kernels/kernel.h"
#include "runtime/cuda/kernels/rows.h"

namespace ingot::cuda {

// A warp's outputs: tiles of 16 weight rows, by records of inputs.
struct WarpShape {
  int tiles;
  int records;
  int record_tokens;

  bool operator==(const WarpShape&) const = default;
  constexpr int tokens() const { return records * record_tokens; }
  constexpr int unit_records(bool integers) const { return integers && records > 1 ? 2 : 1; }
};

inline constexpr WarpShape kOneToken = {1, 1, 1};
inline constexpr WarpShape kEightTokens = {1, 1, 8};
inline constexpr WarpShape kSixteenTokens = {1, 2, 8};
// Block scales leave a warp registers for twice the outputs.
constexpr WarpShape many_tokens(bool block_scales) { return {2, block_scales ? 8 : 4, 8}; }

// Whether these weights go to the kernels that learn their format from a CodeTable.
constexpr bool has_code_table(const QuantSpec& weights) { return weights.format_version() > 1; }

// Whether an integer product with these weights has the kernel that scales each block as it goes.
constexpr bool scales_each_block(const QuantSpec& weights) {
  if (has_code_table(weights)) {
    // That kernel reads a unit once for four blocks.
    return weights.group_size == kBlockColumns && weights.scale_type == DType::kF16 &&
           !weights.is_affine() &&
           (weights.super_size == kPerRow || weights.super_size >= 4 * kBlockColumns);
  }
  return weights.group_size == kBlockColumns &&
         (weights.format != NumberFormat::kInt8 || weights.scale_type == DType::kF16);
}

static_assert(
    std::ranges::count(kNumberFormats, true,
                       [](NumberFormat format) { return facts_of(format).has_gpu_kernels; }) == 12,
    "a format that has GPU kernels needs its multipliers, and its place in product_plan.cc");

// The most in a block, which sets each thread's registers. The second is for split_product.cuh,
// the kernel that such a product has for a single token.
inline constexpr int kProductWarps = 12;
inline constexpr int kSplitWarps = 16;
inline constexpr int kTilesOfSummingWarp = 4;

// Matrices of one grid and width that a launch multiplies by the same inputs.
inline constexpr int kMostMatrices = 3;
inline constexpr int kMostBandTiles = 8;
inline constexpr int kMostStages = 16;
// The f16 units of one tile in one super-group.
inline constexpr int kUnitBytes = 16 * 2;
// Shared memory starts with three barriers for each stage.
inline constexpr int kBarrierBytes = 3 * kMostStages * 8;

struct ProductMatrix {
  const uint8_t* codes;
  const uint8_t* scales;
  const uint8_t* offsets;
  const uint8_t* scale_units;  // These two are null unless scales have two levels.
  const uint8_t* offset_units;
  const float* row_sums;  // Null unless the inputs have a zero point.
  const float* bias;      // May be null.
  float* output;
  int rows;
  int first_band;      // A band is the tiles of one item. They are counted across the matrices.
  float tensor_scale;  // 1 unless the weights' values are multiples of one.
};

// How lanes turn packed codes into signed bytes. It lets one kernel serve several formats.
struct CodeTable {
  // Some bits of four codes: the row's word at byte `at` of the block, rotated right and masked.
  struct Piece {
    int at;
    int rotation;
    uint32_t mask;
  };

  int bits;
  // For lane 4g + t, at [t]: the pieces of its first four columns, and of its last four. Codes of 2
  // or 3 bits land in the low and the high nibbles of one word, and have at most two pieces. Codes
  // of 5 or 6 bits land at the top of their bytes. Those of 4 or 8 bits need no pieces.
  Piece pieces[4][2][formats::kMostPieces];
  uint32_t levels[4];  // Up to 4 bits: a signed byte for each stored code.
  int shift;           // The signed bytes are 2^shift times the codes' values.
  int zero_point;
};

// A stage holds each tile's codes, then each tile's scales, their offsets and the units of both,
// and then the inputs.
struct StageLayout {
  int blocks;      // Of 32 columns; a multiple of 4.
  int code_bytes;  // These three are for one tile.
  int scale_bytes;
  int unit_bytes;
  int scales_at;
  int offsets_at;
  int scale_units_at;
  int offset_units_at;
  int inputs_at;
  int bytes;
};

// An item is one band by one group of tokens, and the blocks of grid.x take the items in turn. A
// block's first tile_warps * token_warps warps multiply, the next copy_warps copy, and any others
// only help to round the inputs. split_product.cuh has one more role.
struct Product {
  ProductMatrix matrices[kMostMatrices];
  int matrix_count;
  int blocks;
  int block_bytes;  // The codes of one tile in one block.
  int groups;
  int group_bytes;   // The scales of one tile in one group.
  int group_shift;   // Turns a column into its group.
  int span_mask;     // A sum is scaled after each block whose index has all these bits.
  DType scale_type;  // Of what a group stores: i8 with two levels.
  bool has_offsets;
  int supers;  // These two are as `groups` and `group_shift`, for units. One level has no supers.
  int super_shift;
  CodeTable code_table;

  // What PrepareInputs wrote. For a single token, each block can instead round the `source` itself,
  // to grids::kBlockInt8 or to f16, and keep it at `own_inputs_at` in its shared memory, after its
  // term.
  const uint8_t* inputs;
  const float* token_terms;
  bool rounds_inputs;
  RowSource source;
  int own_inputs_at;
  InputLayout input_layout;
  int tokens;
  int token_groups;
  bool adds_to_output;

  int items;
  int band_tiles;
  int tile_warps;
  int token_warps;
  int copy_warps;  // A power of two.
  int slices;      // Of split_product.cuh, where they stand in place of token_warps.
  int stages;
  StageLayout stage;
  bool reads_weights_once;
  bool copies_in_bulk;  // Where the chip can.
  bool bounds_waits;
};

// By int8 inputs, as core/backend.h defines it.
Kernel<Product> integer_product_kernel(const QuantSpec& weights, WarpShape shape);
// By f16 inputs. Codes are exact in f16; sums and scales are f32.
Kernel<Product> float_product_kernel(const QuantSpec& weights, WarpShape shape);
// Either of those, for weights that have a CodeTable.
Kernel<Product> table_product_kernel(const QuantSpec& weights, bool integers, WarpShape shape);

}  // namespace ingot::cuda
