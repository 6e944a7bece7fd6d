#pragma once

#include <array>

#include "core/quant/formats/pieces.h"
#include "core/quant/grid_rules.h"
#include "runtime/cuda/kernels/common.cuh"
#include "runtime/cuda/kernels/grid_classes.cuh"
#include "runtime/cuda/kernels/rows.h"

namespace ingot::cuda {

// The same parts, with what a class of grid_classes.cuh knows of their grid.
template <class Rounding>
__device__ inline PackedParts known_as(PackedParts matrix) {
  matrix.spec = Rounding::of(matrix.spec);
  return matrix;
}

// For Layout::kPieces: calls visit(0 or 1, piece) for the pieces of the two steps that make up the
// octet from column `first`. A piece's mask is that of one byte.
template <class Visit>
__device__ inline void for_pieces(int bits, int first, const Visit& visit) {
  static constexpr auto kOnDevice = std::to_array(formats::kPieces);
#pragma unroll
  for (int i = 0; i < 2 * formats::kMostPieces; ++i) {
    const int half = i / formats::kMostPieces;
    visit(half,
          kOnDevice[bits].of_step[first % kBlockColumns / 4 + half][i % formats::kMostPieces]);
  }
}

// Where one row lies in the layout of core/quant/packed_matrix.h.
class PackedRow {
 public:
  __device__ PackedRow(const PackedParts& matrix, int row)
      : matrix_(matrix), tile_(row / 16), lane_(row % 16) {}

  // Of the 32-bit lane that holds the codes from column `first`, a multiple of 8. An int8 row's
  // next four lie 64 bytes on; E4M3 codes are single bytes, 16 apart. With pieces, `first` starts a
  // block, and the lane is that of its first line.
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

  // Into the units of both.
  __device__ int64_t super_index(int column) const {
    const int size = matrix_.spec.super_size;
    return (tile_ * matrix_.supers + (size == kPerRow ? 0 : column / size)) * 16 + lane_;
  }

  __device__ Grid grid(int column) const {
    const int64_t index = group_index(column);
    Grid grid = {.zero_point = matrix_.spec.weight_zero_point()};
    if (matrix_.spec.scale_bits == 0) {
      grid.scale = number_at(matrix_.scales, index);
      if (matrix_.offsets != nullptr) grid.offset = number_at(matrix_.offsets, index);
      return grid;
    }
    grid.scale_unit = f16_at(matrix_.scale_units, super_index(column));
    grid.scale = static_cast<float>(at<int8_t>(matrix_.scales + index)) * grid.scale_unit;
    if (matrix_.offsets == nullptr) return grid;
    grid.offset_unit = f16_at(matrix_.offset_units, super_index(column));
    grid.offset = static_cast<float>(at<int8_t>(matrix_.offsets + index)) * grid.offset_unit;
    return grid;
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
    } else if (format.layout == formats::Layout::kPieces) {
      const uint8_t* block = codes(first / kBlockColumns * kBlockColumns);
      uint32_t words[2] = {};
      for_pieces(format.bits, first, [&](int half, formats::Piece piece) {
        words[half] |= (at<uint32_t>(block + 64 * piece.line) >> piece.from << piece.to) &
                       piece.mask * 0x01010101U;
      });
      const int bias = format.is_integer ? 1 << (format.bits - 1) : 0;
#pragma unroll
      for (int i = 0; i < kOctet; ++i)
        own[i] = static_cast<int8_t>((words[i / 4] >> (i % 4 * 8)) - bias);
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
  __device__ static float f16_at(const uint8_t* numbers, int64_t index) {
    return floats_of_f16_pair(at<uint16_t>(numbers + 2 * index)).x;
  }

  // A scale or an offset of one level.
  __device__ float number_at(const uint8_t* numbers, int64_t index) const {
    const QuantSpec& spec = matrix_.spec;
    if (spec.scale_type == DType::kF32) return at<float>(numbers + 4 * index);
    if (spec.scale_type == DType::kF16) return f16_at(numbers, index);
    if (spec.scale_type == DType::kE8m0) return static_cast<float>(at<E8m0>(numbers + index));
    return static_cast<float>(at<E4m3>(numbers + index)) * spec.tensor_scale_or_one();
  }

  const PackedParts& matrix_;
  int64_t tile_;
  int lane_;
};

}  // namespace ingot::cuda
