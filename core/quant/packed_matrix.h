#pragma once

// Quantized weights, in the one layout that files store and kernels read, on a GPU too.
//
// Rows are cut into tiles of 16, and columns into blocks of 32; zero codes fill the last of each.
// formats::Layout says how a tile holds its codes.

#include <cstdint>
#include <functional>
#include <utility>

#include "core/quant/quantizer.h"
#include "core/quant/scheme.h"
#include "core/tensor.h"
#include "core/thread_pool.h"

namespace ingot {

inline constexpr int64_t kTileRows = 16;
inline constexpr int64_t kLineBytes = 64;
// The widest row whose int32 sum cannot overflow.
inline constexpr int64_t kMaxPackedColumns = 65536;

// For a reader that goes through a mapped matrix row by row, and has come to `row`. An embedding is
// a fifth of a small model, so it should not all be in memory at once.
void release_rows_before(const Tensor& matrix, int64_t row);

// A handle, as Tensor is.
class PackedMatrix {
 public:
  // Those that a grid has no use for are no tensor.
  struct Parts {
    Tensor codes;  // u8 [tiles, lines, 64]
    // [tiles, groups, 16], of spec.scale_type, or i8 with two levels. Rows that share a scale each
    // hold it.
    Tensor scales;
    Tensor offsets;       // As the scales.
    Tensor row_sums;      // f32 [rows]: each row's sum, which an input's zero point multiplies.
    Tensor scale_units;   // spec.scale_type [tiles, supers, 16]
    Tensor offset_units;  // As those.
  };
  // Each part, with its name in a file.
  static constexpr std::pair<const char*, Tensor Parts::*> kParts[] = {
      {"codes", &Parts::codes},
      {"scales", &Parts::scales},
      {"offsets", &Parts::offsets},
      {"row_sums", &Parts::row_sums},
      {"scale_units", &Parts::scale_units},
      {"offset_units", &Parts::offset_units}};
  // Writes one row's codes and grids. Calls for different rows may run at once.
  using RowSource = std::function<void(int64_t row, int8_t* codes, Grid* grids)>;

  // Adopts stored tensors, once their types and shapes have been checked against the rest.
  PackedMatrix(const QuantSpec& spec, int64_t rows, int64_t columns, Parts parts);

  // Packs the rows that `source` gives. Fails with kNumeric if a scale is not finite.
  static PackedMatrix build(const QuantSpec& spec, int64_t rows, int64_t columns,
                            ThreadPool& threads, const RowSource& source);
  // Rounds a matrix of floats to the grid.
  static PackedMatrix quantize(const Tensor& values, const QuantSpec& spec, ThreadPool& threads);

  // With nothing written yet, for a kernel that packs.
  static PackedMatrix empty(const QuantSpec& spec, int64_t rows, int64_t columns, Device* device);

  // The same matrix over transform(part) for each of its parts, such as a copy in another memory.
  PackedMatrix with_parts(const std::function<Tensor(const Tensor&)>& transform) const;

  const QuantSpec& spec() const { return spec_; }
  int64_t rows() const { return rows_; }
  int64_t columns() const { return columns_; }
  int64_t byte_size() const { return bytes_for(spec_, rows_, columns_); }
  static int64_t bytes_for(const QuantSpec& spec, int64_t rows, int64_t columns);

  const Parts& parts() const { return parts_; }
  const Tensor& codes() const { return parts_.codes; }
  const Tensor& scales() const { return parts_.scales; }
  const Tensor& offsets() const { return parts_.offsets; }
  const Tensor& row_sums() const { return parts_.row_sums; }

  // `codes` takes columns() entries rounded up to a block, and `grids` one for each group.
  void read_row(int64_t row, int8_t* codes, Grid* grids) const;
  // Writes the values of `count` rows, row after row.
  void dequantize(int64_t first_row, int64_t count, float* values) const;

 private:
  void write_row(int64_t row, const int8_t* codes, const Grid* grids);

  QuantSpec spec_;
  int64_t rows_;
  int64_t columns_;
  Parts parts_;
};

}  // namespace ingot
