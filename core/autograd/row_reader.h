#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/quant/packed_matrix.h"

namespace ingot {

// Reads a packed matrix on the host a row at a time, for passes that go over every weight in each
// step of training. It belongs to one thread, and the matrix outlives it.
class RowReader {
 public:
  explicit RowReader(const PackedMatrix& matrix);

  // What the row's codes stand for before their grids.
  void read_steps(int64_t row, float* steps);
  // The bits of PackedMatrix::dequantize(). `values` has room for whole blocks, and what follows
  // the row there may become any number.
  void read_values(int64_t row, float* values);
  // Of the row that was read last.
  std::span<const Grid> grids() const { return grids_; }

 private:
  const PackedMatrix& matrix_;
  std::vector<int8_t> codes_;
  std::vector<Grid> grids_;
  // From each level to the next, starting at 0, if the format's codes stand for uneven integers.
  std::vector<int8_t> gaps_;
};

}  // namespace ingot
