#pragma once

// Quantized weights, in the one layout that files store and kernels read.
//
// Rows are cut into tiles of 16, and columns into blocks of 32; zero codes fill the last of each.
// A tile is a run of 64-byte lines, and a line holds 4 bytes for each of the 16 rows: one 32-bit
// lane of a dot-product instruction.
//
//   int8: line j holds columns 4j to 4j+3, as signed bytes.
//   int4: line j holds columns 8j to 8j+3 in its low nibbles and 8j+4 to 8j+7 in its high ones,
//         each as code + 8.

#include <cstdint>

#include "core/quant/quantizer.h"
#include "core/quant/scheme.h"
#include "core/tensor.h"
#include "core/thread_pool.h"

namespace ingot {

inline constexpr int64_t kTileRows = 16;
inline constexpr int64_t kLineBytes = 64;
// The widest row whose int32 sum cannot overflow.
inline constexpr int64_t kMaxPackedColumns = 65536;

// A handle, as Tensor is.
class PackedMatrix {
 public:
  // Adopts stored tensors, once their types and shapes have been checked against the rest.
  PackedMatrix(const QuantSpec& spec, int64_t rows, int64_t columns, Tensor codes, Tensor scales,
               Tensor row_sums);

  // Rounds a matrix of floats to the grid. Fails with kNumeric if a scale is not finite.
  static PackedMatrix quantize(const Tensor& values, const QuantSpec& spec, ThreadPool& threads);
  // Packs given codes, i8 [rows, columns], and scales, [rows, groups].
  static PackedMatrix from_codes(const QuantSpec& spec, const Tensor& codes, const Tensor& scales);

  const QuantSpec& spec() const { return spec_; }
  int64_t rows() const { return rows_; }
  int64_t columns() const { return columns_; }
  int64_t byte_size() const;

  // u8 [tiles, lines, 64].
  const Tensor& codes() const { return codes_; }
  // spec.scale_type [tiles, groups, 16].
  const Tensor& scales() const { return scales_; }
  // f32 [rows]: the sum of each row's values, which an input's zero point multiplies.
  const Tensor& row_sums() const { return row_sums_; }

  // `codes` takes columns() entries rounded up to a block, and `grids` one for each group.
  void read_row(int64_t row, int8_t* codes, Grid* grids) const;
  // Writes the values of `count` rows, row after row.
  void dequantize(int64_t first_row, int64_t count, float* values) const;

 private:
  PackedMatrix(const QuantSpec& spec, int64_t rows, int64_t columns);
  void write_row(int64_t row, const int8_t* codes, const Grid* grids);

  QuantSpec spec_;
  int64_t rows_;
  int64_t columns_;
  Tensor codes_;
  Tensor scales_;
  Tensor row_sums_;
};

}  // namespace ingot
