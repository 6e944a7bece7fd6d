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
    const FormatFacts format = facts_of(matrix_.spec.format);
    return matrix_.codes + column * 2 * format.bits +
           lane_ * (format.layout == formats::Layout::kColumns ? 1 : 4);
  }

  // Into the scales and the offsets.
  __device__ int64_t group_index(int column) const {
    const int size = matrix_.spec.group_size;
    return (tile_ * matrix_.groups + (size == kPerRow ? 0 : column / size)) * 16 + lane_;
  }

  __device__ Grid grid(int column) const {
    const int64_t index = group_index(column);
    return {scale_at(index), 0, matrix_.offsets != nullptr ? matrix_.offsets[index] : 0};
  }

  // What an octet's codes stand for, on their own grid or on another.
  __device__ Octet values(int first) const { return values(first, grid(first)); }
  __device__ Octet values(int first, const Grid& on) const {
    const uint8_t* source = codes(first);
    const FormatFacts format = facts_of(matrix_.spec.format);
    const bool is_bytes = format.layout == formats::Layout::kBytes;
    int8_t own[kOctet];
    if (format.layout == formats::Layout::kColumns) {
#pragma unroll
      for (int i = 0; i < kOctet; ++i) own[i] = static_cast<int8_t>(source[16 * i]);
    } else {
      uint32_t low = at<uint32_t>(source);
      const uint32_t high = is_bytes ? at<uint32_t>(source + 64) : low >> 4 & 0x0F0F0F0F;
      if (!is_bytes) low &= 0x0F0F0F0F;
      const int bias = format.is_integer && !is_bytes ? 8 : 0;
#pragma unroll
      for (int i = 0; i < kOctet; ++i)
        own[i] = static_cast<int8_t>(((i < 4 ? low : high) >> (i % 4 * 8)) - bias);
    }
    Octet result;
    grid_rules::decode(matrix_.spec, on, own, kOctet, result.values);
    return result;
  }

 private:
  __device__ float scale_at(int64_t index) const {
    const QuantSpec& spec = matrix_.spec;
    const uint8_t* scales = matrix_.scales;
    if (spec.scale_type == DType::kF32) return at<float>(scales + 4 * index);
    if (spec.scale_type == DType::kF16)
      return floats_of_f16_pair(at<uint16_t>(scales + 2 * index)).x;
    if (spec.scale_type == DType::kE8m0) return static_cast<float>(at<E8m0>(scales + index));
    return static_cast<float>(at<E4m3>(scales + index)) * spec.tensor_scale_or_one();
  }

  const PackedParts& matrix_;
  int64_t tile_;
  int lane_;
};

}  // namespace ingot::cuda
