#pragma once

// One key head of one sequence, in the layout of core/kv_layer.h.

#include <array>

#include "core/quant/grid_rules.h"
#include "runtime/cuda/kernels/attention.h"
#include "runtime/cuda/kernels/fragments.cuh"

namespace ingot::cuda {

class CachedHead {
 public:
  __device__ CachedHead(const Attention& a, const CachedSequence& sequence, int head)
      : a_(a),
        sequence_(sequence),
        head_(head),
        padded_size_((a.head_size + kKeyTile - 1) / kKeyTile * kKeyTile) {}

  // What a lane has stored of a head, as a tile would hold it: elements lane, lane + 32, and so on.
  template <int kLargest>
  using Stored = std::array<uint16_t, kLargest / kWarpSize>;

  // Warp 0 stores the key of one of the sequence's rows, and warp 1 its value. A head has at most
  // kLargest.
  template <int kLargest>
  __device__ Stored<kLargest> store(int index) const {
    Stored<kLargest> halves = {};
    if (warp_index() >= 2) return halves;
    const bool is_key = warp_index() == 0;
    const int64_t row = sequence_.first_row + index;
    const int position = sequence_.first_position + index;
    const float* source = source_of(is_key, row);
    const float* rotation =
        is_key && a_.rotations != nullptr ? a_.rotations + row * a_.rotated_size : nullptr;
    constexpr int kEach = kLargest / kWarpSize;
    float x[kEach];
    uint32_t largest = 0;  // As bits, among which NaN is the largest.
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
      const int element = i * kWarpSize + lane_index();
      x[i] = element < a_.head_size ? rotated(source, a_.rotated_size, rotation, element) : 0;
      largest = std::max(largest, std::bit_cast<uint32_t>(std::abs(x[i])));
    }
    int8_t codes[kEach] = {};
    if (has_scales()) {
      const QuantSpec spec = cache_grid(sequence_.type);
      const Range range = {.extreme = std::bit_cast<float>(reduce_lanes(largest, Largest()))};
      const Grid grid = grid_rules::quantize(spec, range, x, kEach, codes);
      if (lane_index() == 0) scales(is_key)[position] = grid.scale;
#pragma unroll
      for (int i = 0; i < kEach; ++i) x[i] = values_of(codes[i]).x * grid.scale;
    }
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
      const int element = i * kWarpSize + lane_index();
      halves[i] = static_cast<uint16_t>(f16_pair(x[i], 0));
      if (element >= (is_key ? a_.head_size : padded_size_)) continue;
      void* array = is_key ? sequence_.keys : sequence_.values;
      const int64_t target = is_key ? key_index(position, element) : value_index(position, element);
      if (sequence_.type == DType::kF16) {
        static_cast<uint16_t*>(array)[target] = halves[i];
      } else if (sequence_.type == DType::kF32) {
        static_cast<float*>(array)[target] = x[i];
      } else {
        static_cast<int8_t*>(array)[target] = codes[i];
      }
    }
    return halves;
  }

  // For the same two warps, so that what they will store is on its way.
  __device__ void prefetch_first_row() const {
    constexpr int kSectorFloats = 8;
    if (const int element = lane_index() * kSectorFloats;
        warp_index() < 2 && element < a_.head_size)
      prefetch_near(source_of(warp_index() == 0, sequence_.first_row) + element);
  }

  // The block starts to read the tile at `first`, as f16, from the head's element `piece` on; see
  // SharedTile::start_filling(). Values from position `end` on are zero; keys there are anything.
  template <int kThreads, int kSize>
  __device__ void load_keys(int first, int end, int piece,
                            SharedTile<kSize, kKeyTile>& keys) const {
    const int64_t start = key_index(first, piece);
    const auto exists = [&](int element) { return piece + element < a_.head_size; };
    if (sequence_.type == DType::kF16) {
      const uint16_t* tile = static_cast<const uint16_t*>(sequence_.keys) + start;
      return keys.template start_filling<kThreads>([&](int element, int offset) {
        return exists(element) ? tile + (element * kKeyTile + offset) : nullptr;
      });
    }
    keys.template fill<kThreads, kWidenedAtOnce<kThreads>>([&](int element, int offset) {
      if (!exists(element)) return Octet::Pairs();
      return widened(sequence_.keys, start + element * kKeyTile + offset, [&](int i) {
        return first + offset + i < end ? scales(true)[first + offset + i] : 0;
      });
    });
  }
  template <int kThreads, int kSize>
  __device__ void load_values(int first, int end, int piece,
                              SharedTile<kKeyTile, kSize>& values) const {
    const int64_t start = value_index(first, piece);
    const auto exists = [&](int offset, int element) {
      return first + offset < end && piece + element < padded_size_;
    };
    if (sequence_.type == DType::kF16) {
      const uint16_t* tile = static_cast<const uint16_t*>(sequence_.values) + start;
      return values.template start_filling<kThreads>([&](int offset, int element) {
        return exists(offset, element) ? tile + (offset * padded_size_ + element) : nullptr;
      });
    }
    values.template fill<kThreads, kWidenedAtOnce<kThreads>>([&](int offset, int element) {
      if (!exists(offset, element)) return Octet::Pairs();
      return widened(sequence_.values, start + offset * padded_size_ + element,
                     [&](int /*i*/) { return scales(false)[first + offset]; });
    });
  }

  __device__ void prefetch_tile(int first) const {
    const int bytes = sequence_.type == DType::kF32 ? 4 : has_scales() ? 1 : 2;
    const int offset = thread_index() * 128;
    if (offset < a_.head_size * kKeyTile * bytes)
      prefetch(static_cast<uint8_t*>(sequence_.keys) + key_index(first, 0) * bytes + offset);
    if (offset < padded_size_ * std::min(int{kKeyTile}, sequence_.capacity - first) * bytes) {
      prefetch(static_cast<uint8_t*>(sequence_.values) + value_index(first, 0) * bytes + offset);
    }
  }

 private:
  // Octets in flight for each thread. The larger block has fewer registers to spare.
  template <int kThreads>
  static constexpr int kWidenedAtOnce = kThreads == kAttentionThreads ? 2 : 1;

  __device__ const float* source_of(bool key, int64_t row) const {
    return (key ? a_.keys : a_.values) + (row * a_.kv_heads + head_) * a_.head_size;
  }
  // Of the codes in the two low bytes.
  __device__ float2 values_of(uint32_t bytes) const {
    return sequence_.type == DType::kI8
               ? float2{static_cast<float>(static_cast<int8_t>(bytes)),
                        static_cast<float>(static_cast<int8_t>(bytes >> 8))}
               : floats_of_f16_pair(f16_pair_of_e4m3(bytes));
  }
  __device__ bool has_scales() const {
    return sequence_.type == DType::kI8 || sequence_.type == DType::kE4m3;
  }
  __device__ float* scales(bool of_keys) const {
    return (of_keys ? sequence_.key_scales : sequence_.value_scales) +
           int64_t{head_} * sequence_.capacity;
  }
  __device__ int64_t key_index(int position, int element) const {
    const int64_t tiles = (sequence_.capacity + kKeyTile - 1) / kKeyTile;
    return ((head_ * tiles + position / kKeyTile) * a_.head_size + element) * kKeyTile +
           position % kKeyTile;
  }
  __device__ int64_t value_index(int position, int element) const {
    return (int64_t{head_} * sequence_.capacity + position) * padded_size_ + element;
  }

  template <class Scale>
  __device__ Octet::Pairs widened(const void* array, int64_t index, const Scale& scale) const {
    if (!has_scales()) {
      return Octet::load(static_cast<const float*>(array), index, index + kOctet)
          .to_pairs(DType::kF16);
    }
    const uint2 words = at<uint2>(static_cast<const uint8_t*>(array) + index);
    Octet x;
#pragma unroll
    for (int i = 0; i < kOctet; i += 2) {
      const float2 codes = values_of((i < 4 ? words.x : words.y) >> (i % 4 * 8));
      x[i] = codes.x * scale(i), x[i + 1] = codes.y * scale(i + 1);
    }
    return x.to_pairs(DType::kF16);
  }

  const Attention& a_;
  const CachedSequence& sequence_;
  int head_;
  int padded_size_;
};

}  // namespace ingot::cuda
