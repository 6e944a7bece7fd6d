#pragma once

// How a warp of a product reads one stage of the ring.
//
// The tensor cores' row g is a tile's row 2g, and their row g + 8 its row 2g + 1, so that a lane's
// two rows lie side by side. Lane 4g + t takes columns 8t to 8t + 7 of each block.

#include <type_traits>

#include "runtime/cuda/kernels/common.cuh"
#include "runtime/cuda/kernels/product.h"

namespace ingot::cuda {

// A warp's part of one stage. Blocks count from the stage's first.
template <WarpShape kShape, bool kIntegers>
struct StageView {
  static constexpr int kTokenBytes = InputLayout::token_bytes(kIntegers);
  static constexpr int kRecordBytes = InputLayout::record_bytes(kIntegers, kShape.record_tokens);
  static constexpr bool kSingle = kShape.record_tokens == 1;
  static constexpr int kUnitRecords = kShape.unit_records(kIntegers);
  static constexpr int kWarpBytes = 4 * kShape.records * kRecordBytes;  // In each four blocks.
  using Inputs = std::conditional_t<kIntegers, uint2, uint4>;

  const Product& a;
  const uint8_t* stage;
  const uint8_t* records;  // The warp's first, in the stage's first block.
  int first_tile;          // In the band.
  int first_block;         // In the matrix.
  int blocks;

  __device__ const uint8_t* codes(int tile) const {
    return stage + (first_tile + tile) * a.stage.code_bytes;
  }
  __device__ const uint8_t* scales(int tile) const {
    return stage + a.stage.scales_at + (first_tile + tile) * a.stage.scale_bytes;
  }
  __device__ const uint8_t* offsets(int tile) const {
    return scales(tile) + (a.stage.offsets_at - a.stage.scales_at);
  }
  __device__ int group_of(int block) const {
    return ((first_block + block) * kBlockColumns >> a.group_shift) -
           (first_block * kBlockColumns >> a.group_shift);
  }
  // The units of the super-group that holds a block.
  __device__ const uint8_t* scale_units(int tile, int block) const {
    const int super = ((first_block + block) * kBlockColumns >> a.super_shift) -
                      (first_block * kBlockColumns >> a.super_shift);
    return stage + a.stage.scale_units_at + (first_tile + tile) * a.stage.unit_bytes +
           super * kUnitBytes;
  }
  __device__ const uint8_t* offset_units(int tile, int block) const {
    return scale_units(tile, block) + (a.stage.offset_units_at - a.stage.scale_units_at);
  }

  // For this lane's two rows.
  __device__ float2 scale_pair(DType type, int tile, int group) const {
    const int index = group * 16 + lane_index() / 4 * 2;
    if (type == DType::kF32) return at<float2>(scales(tile) + 4 * index);
    if (type == DType::kF16) return floats_of_f16_pair(at<uint32_t>(scales(tile) + 2 * index));
    const uint32_t exponents = at<uint16_t>(scales(tile) + index);
    return {std::bit_cast<float>((exponents & 0xFF) << 23),
            std::bit_cast<float>(exponents >> 8 << 23)};
  }
  // The same for f16 or f32, whichever the product has. A branch here would keep the compiler from
  // overlapping one block's tensor-core work with the next's.
  __device__ float2 float_scale_pair(int tile, int group) const {
    const bool is_f32 = a.scale_type == DType::kF32;
    const uint8_t* pair = scales(tile) + (group * 16 + lane_index() / 4 * 2) * (is_f32 ? 4 : 2);
    const uint32_t first = at<uint32_t>(pair);
    const float second = at<float>(pair + (is_f32 ? 4 : 0));
    const float2 halves = floats_of_f16_pair(first);
    return {is_f32 ? std::bit_cast<float>(first) : halves.x, is_f32 ? second : halves.y};
  }
  __device__ float2 offset_pair(int tile, int group) const {
    return at<float2>(offsets(tile) + 64 * group + lane_index() / 4 * 8);
  }

  // This lane's values of one token, and the numbers of the two tokens whose sums it holds. A
  // single token stands in for all eight.
  __device__ Inputs inputs(int record, int quad, int step) const {
    const uint8_t* first = unit_at(record, quad, step);
    if constexpr (kUnitRecords == 2) {
      const uint4 both = at<uint4>(first + lane_index() * 16);
      return record % 2 == 0 ? uint2{both.x, both.y} : uint2{both.z, both.w};
    } else {
      return at<Inputs>(first + (kSingle ? lane_index() % 4 : lane_index()) * sizeof(Inputs));
    }
  }
  __device__ float2 numbers(int record, int quad, int step) const {
    const uint8_t* first =
        unit_at(record, quad, step) + kUnitRecords * kShape.record_tokens * kTokenBytes;
    if constexpr (kUnitRecords == 2) {
      const float4 both = at<float4>(first + lane_index() % 4 * 16);
      return record % 2 == 0 ? float2{both.x, both.y} : float2{both.z, both.w};
    } else {
      return kSingle ? float2{at<float>(first), 0} : at<float2>(first + lane_index() % 4 * 8);
    }
  }

 private:
  __device__ const uint8_t* unit_at(int record, int quad, int step) const {
    const int token_warps = kSingle ? 1 : a.token_warps;
    return records + quad * token_warps * kWarpBytes +
           (record / kUnitRecords * 4 + step) * kUnitRecords * kRecordBytes;
  }
};

// For one tile in one block: the words of this lane's two rows.
__device__ inline uint2 load_nibbles(const uint8_t* block) {
  return at<uint2>(block + lane_index() % 4 * 64 + lane_index() / 4 * 8);
}

// Half 0 or 1 of them, for int8. Odd lanes take the halves in the other order, which halves the
// conflicts between banks; InputLayout::Order::kForBytes makes up for it.
__device__ inline uint2 load_bytes(const uint8_t* block, int half) {
  const int t = lane_index() % 4;
  return at<uint2>(block + (2 * t + (half ^ (t % 2))) * 64 + lane_index() / 4 * 8);
}

// Both halves, as the left operand of the tensor cores.
__device__ inline void unpack_bytes(const uint8_t* block, uint32_t (&a)[4]) {
  const uint2 first = load_bytes(block, 0);
  const uint2 second = load_bytes(block, 1);
  a[0] = first.x, a[1] = first.y, a[2] = second.x, a[3] = second.y;
}

}  // namespace ingot::cuda
