#pragma once

// Walks a weight row by row, so that no converted copy of it is ever held.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include "core/io/byte_sink.h"
#include "core/quant/weight.h"

namespace ingot::exporting {

// As Tensor::release_pages.
void release_pages(const Weight& weight);

// One row of a packed matrix.
struct CodedRow {
  explicit CodedRow(const PackedMatrix& source);
  void read(int64_t row);
  float scale_at(int64_t column) const { return grids[column / group_length].scale; }
  // NVFP4's, as it is stored: without the tensor's own.
  E4m3 e4m3_scale_at(int64_t column) const;

  const PackedMatrix& matrix;
  int64_t group_length;
  std::vector<int8_t> codes;  // Padded with zeros to whole blocks.
  std::vector<Grid> grids;
};

// Fills the bytes that stand for one row.
using RowEncoder = std::function<void(int64_t row, std::byte* target)>;

// Gives `sink` the encoding of each row in turn, and releases the pages of `source` as it goes. The
// rows of a vector are its values.
void stream_rows(const Weight& source, int64_t row_bytes, const RowEncoder& encode,
                 const ByteSink& sink);

// Rows as plain floats. `type` is f32, or the one that the weight is stored in, so none is rounded.
RowEncoder float_rows(const Weight& source, DType type);

}  // namespace ingot::exporting
