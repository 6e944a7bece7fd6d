#pragma once

// Products with packed weights, for any number of tokens.
//
// One warp of a block copies weights and inputs into a ring of stages in shared memory, and the
// others multiply them on the tensor cores. A warp walks the whole width for its outputs, so no sum
// is ever split: an output has the same bits in every shape, and integer products have the CPU's.

#include <algorithm>
#include <cstdint>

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
  // Of those that multiply in one block. More would leave each too few registers.
  constexpr int most_warps() const { return tiles == 1 ? 16 : 8; }
};

inline constexpr WarpShape kOneToken = {1, 1, 1};
inline constexpr WarpShape kEightTokens = {1, 1, 8};
inline constexpr WarpShape kSixteenTokens = {1, 2, 8};
// Block scales leave a warp registers for twice the outputs.
constexpr WarpShape many_tokens(bool block_scales) { return {2, block_scales ? 8 : 4, 8}; }

// Whether an integer product with these weights has the kernel that scales each block as it goes.
constexpr bool scales_each_block(const QuantSpec& weights) {
  return weights.group_size == kBlockColumns &&
         (weights.format != NumberFormat::kInt8 || weights.scale_type == DType::kF16);
}

static_assert(
    std::ranges::count(kNumberFormats, true,
                       [](NumberFormat format) { return facts_of(format).has_gpu_kernels; }) == 12,
    "a format that has GPU kernels needs its multipliers, and its place in product_plan.cc");

// Matrices of one grid and width that a launch multiplies by the same inputs.
inline constexpr int kMostMatrices = 3;
inline constexpr int kMostStages = 16;
// Shared memory starts with two barriers for each stage.
inline constexpr int kBarrierBytes = 2 * kMostStages * 8;

struct ProductMatrix {
  const uint8_t* codes;
  const uint8_t* scales;
  const uint8_t* offsets;
  const float* row_sums;  // Null unless the inputs have a zero point.
  const float* bias;      // May be null.
  float* output;
  int rows;
  int first_band;      // A band is the tiles of one block. They are counted across the matrices.
  float tensor_scale;  // 1 unless the weights' values are multiples of one.
};

// A stage holds each tile's codes, then each tile's scales and offsets, and then the inputs.
struct StageLayout {
  int blocks;      // Of 32 columns; a multiple of 4.
  int code_bytes;  // These two are for one tile.
  int scale_bytes;
  int scales_at;
  int offsets_at;
  int inputs_at;
  int bytes;
};

// grid.x is bands * token_groups. A block has tile_warps * token_warps + 1 warps.
struct Product {
  ProductMatrix matrices[kMostMatrices];
  int matrix_count;
  int blocks;
  int block_bytes;  // The codes of one tile in one block.
  int groups;
  int group_bytes;  // The scales of one tile in one group.
  int group_shift;  // Turns a column into its group.
  int span_mask;    // An integer sum ends after each block whose index has all these bits.
  DType scale_type;

  const uint8_t* inputs;
  const float* token_terms;
  InputLayout input_layout;
  int tokens;
  int token_groups;
  bool adds_to_output;

  int tile_warps;
  int token_warps;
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

}  // namespace ingot::cuda
