#pragma once

#include "core/quant/grid_rules.h"
#include "runtime/cuda/kernels/common.cuh"
#include "runtime/cuda/kernels/rows.h"

namespace ingot::cuda {

// Where one row lies in the layout of core/quant/packed_matrix.h.
class PackedRow {
 public:
  __device__ PackedRow(const PackedParts& matrix, int row)
      : matrix_(matrix), tile_(row / 16), lane_(row % 16) {}

  // Of the 32-bit lane that holds the codes from column `first`, a multiple of 8. An int8 row's
  // next four lie 64 bytes on; E4M3 codes are single bytes, 16 apart.
  __device__ uint8_t* codes(int first) const {
    const int64_t column = tile_ * round_up(matrix_.columns, kBlockColumns) + first;
    return matrix_.codes + column * 2 * bits_of(matrix_.spec.format) +
           lane_ * (matrix_.spec.format == NumberFormat::kE4m3 ? 1 : 4);
  }

  // Into the scales and the offsets.
  __device__ int64_t group_index(int column) const {
    const int size = matrix_.spec.group_size;
    return (tile_ * matrix_.groups + (size == kPerRow ? 0 : column / size)) * 16 + lane_;
  }

 private:
  const PackedParts& matrix_;
  int64_t tile_;
  int lane_;
};

}  // namespace ingot::cuda
