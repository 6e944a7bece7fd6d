#pragma once

// Kernels with one block for each row: grid.x is the rows, and a block has row_threads() threads.
// A norm's sums follow the width alone, so it gives the same bits in all of them.

#include <algorithm>
#include <cstdint>
#include <optional>

#include "core/activation.h"
#include "core/arithmetic.h"
#include "core/quant/scheme.h"
#include "runtime/cuda/kernels/kernel.h"

namespace ingot::cuda {

inline constexpr int kMostRowThreads = 512;

constexpr int row_threads(int64_t columns) {
  return static_cast<int>(
      std::min<int64_t>(kMostRowThreads, round_up(ceil_div(columns, kOctet), kWarpSize)));
}

// Rows that are computed as they are read, and never stored.
struct RowSource {
  enum class Step : uint8_t { kNone, kRmsNorm, kLayerNorm, kActivation };

  const float* values;
  int columns;
  Step step;
  float epsilon;
  const float* gain;
  const float* bias;           // May be null, as may the two below.
  const float* factor;         // Of an activation: as large as `values`.
  const float* column_scales;  // Applied last.
  SigmoidArgument sigmoid;
};

// Stores the rows, rounded to a grid and back if the kernel is for one. The output may be an input.
struct WriteRows {
  RowSource source;
  QuantSpec grid;
  void* output;
  DType output_type;
};
Kernel<WriteRows> write_rows_kernel(const std::optional<QuantSpec>& grid);

// The inputs of a product, as its tensor cores take them. A record holds one block of 32 columns
// for 1 or 8 tokens: each token's values, and then a float for each. Int8 codes come with their
// scale; f16 values with their sum. A unit is one record, or two of codes that are woven together,
// eight bytes at a time, so that a lane gets its part of both in one load. Units lie as
// [token group][block / 4][unit][block % 4], so that a run of blocks is one copy.
struct InputLayout {
  // The order of a token's 32 values, which follows the order in which lanes unpack the weights.
  enum class Order : uint8_t { kForNibbles, kForBytes, kForE4m3 };

  bool integers;
  Order order;
  int record_tokens;
  int unit_records;
  int group_records;
  int quads;

  bool operator==(const InputLayout&) const = default;
  static constexpr int token_bytes(bool integers) { return integers ? 32 : 64; }
  static constexpr int record_bytes(bool integers, int tokens) {
    return tokens * token_bytes(integers) + std::max(16, 4 * tokens);
  }
  constexpr int group_tokens() const { return record_tokens * group_records; }
  constexpr int quad_bytes() const {
    return 4 * group_records * record_bytes(integers, record_tokens);
  }
  constexpr int64_t group_bytes() const { return int64_t{quads} * quad_bytes(); }
};

// grid.y may split each row among several blocks.
struct PrepareInputs {
  RowSource source;
  QuantSpec grid;
  InputLayout layout;
  uint8_t* records;
  // For each token. With codes: -zero point * scale. With f16: the power of two that was taken out.
  float* token_terms;
};
Kernel<PrepareInputs> prepare_inputs_kernel(bool integers, const std::optional<QuantSpec>& grid);

// The parts of a PackedMatrix.
struct PackedParts {
  QuantSpec spec;
  int rows;
  int columns;
  int groups;
  int supers;
  uint8_t* codes;
  uint8_t* scales;
  uint8_t* offsets;
  float* row_sums;
  uint8_t* scale_units;
  uint8_t* offset_units;
};

// For grids with scales of one level, and none for the whole tensor. grid.x covers the last tile's
// padding too. A row that is not finite gets a NaN as its sum, or if it has none as its first
// scale.
struct PackRows {
  const float* values;
  PackedParts target;
  float* block_magnitudes;  // [blocks of rows, groups] if rows share their scales, and else null.
};
// Writes those first, with a block of kMostRowThreads for each: grid.x is the blocks of rows.
Kernel<PackRows> block_magnitudes_kernel();
Kernel<PackRows> pack_rows_kernel(const QuantSpec& grid);

// As repack() of core/autograd/fixed_grids.h, but for neither NVFP4 nor a second grid. Its blocks
// are PackRows'.
struct RepackRows {
  const float* values;
  PackedParts start;
  const float* factors;  // May be null.
  PackedParts target;
};
Kernel<RepackRows> repack_rows_kernel(const QuantSpec& grid);

// In blocks of kReadThreads, with a thread for each factor, or a warp if scales have two levels.
struct FactorGradient {
  PackedParts packed;
  const float* factors;
  const float* value_gradient;
  float* result;
};
Kernel<FactorGradient> factor_gradient_kernel(const QuantSpec& grid);

// Writes rows of a table, packed or dense, as floats. A block of kReadThreads takes 8 rows (grid.x)
// by kReadThreads columns (grid.y).
inline constexpr int kReadThreads = 256;
struct ReadRows {
  PackedParts table;  // Only `columns`, if it is dense.
  const void* dense;
  DType dense_type;
  const int32_t* ids;  // Null for the first `count` rows.
  int count;
  void* output;
  DType output_type;
};
Kernel<ReadRows> read_rows_kernel(const QuantSpec& grid);

}  // namespace ingot::cuda
