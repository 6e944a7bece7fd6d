#pragma once

// One key head of one sequence, in the layout of core/kv_layer.h.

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

  // Warp 0 stores the key of one of the sequence's rows, and warp 1 its value. A head has at most
  // kLargest.
  template <int kLargest>
  __device__ void store(int index) const {
    if (warp_index() >= 2) return;
    const bool is_key = warp_index() == 0;
    const int64_t row = sequence_.first_row + index;
    const int position = sequence_.first_position + index;
    const float* source =
        (is_key ? a_.keys : a_.values) + (row * a_.kv_heads + head_) * a_.head_size;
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
    }
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
      const int element = i * kWarpSize + lane_index();
      if (element >= (is_key ? a_.head_size : padded_size_)) continue;
      void* array = is_key ? sequence_.keys : sequence_.values;
      const int64_t target = is_key ? key_index(position, element) : value_index(position, element);
      if (sequence_.type == DType::kF16) {
        static_cast<uint16_t*>(array)[target] = static_cast<uint16_t>(f16_pair(x[i], 0));
      } else if (sequence_.type == DType::kF32) {
        static_cast<float*>(array)[target] = x[i];
      } else {
        static_cast<int8_t*>(array)[target] = codes[i];
      }
    }
  }

  // The block reads the tile that starts at `first`, as f16, from the head's element `piece` on.
  // Values from position `end` on are zero; keys there are anything.
  template <int kSize>
  __device__ void load_keys(int first, int end, int piece,
                            SharedTile<kSize, kKeyTile>& keys) const {
    with_reader([&](const auto& read) {
      keys.template fill<kAttentionThreads>([&](int element, int offset) {
        if (piece + element >= a_.head_size) return Octet::Pairs();
        return read(sequence_.keys, key_index(first + offset, piece + element), [&](int i) {
          return first + offset + i < end ? scales(true)[first + offset + i] : 0;
        });
      });
    });
  }
  template <int kSize>
  __device__ void load_values(int first, int end, int piece,
                              SharedTile<kKeyTile, kSize>& values) const {
    with_reader([&](const auto& read) {
      values.template fill<kAttentionThreads>([&](int offset, int element) {
        if (first + offset >= end || piece + element >= padded_size_) return Octet::Pairs();
        return read(sequence_.values, value_index(first + offset, piece + element),
                    [&](int /*i*/) { return scales(false)[first + offset]; });
      });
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
  template <class Fill>
  __device__ void with_reader(const Fill& fill) const {
    if (sequence_.type == DType::kF16) {
      fill([](const void* array, int64_t index, const auto& /*scale*/) {
        return at<Octet::Pairs>(static_cast<const uint16_t*>(array) + index);
      });
    } else {
      fill([&](const void* array, int64_t index, const auto& scale) {
        return widened(array, index, scale).to_pairs(DType::kF16);
      });
    }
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
  __device__ Octet widened(const void* array, int64_t index, const Scale& scale) const {
    if (!has_scales()) return Octet::load(static_cast<const float*>(array), index, index + kOctet);
    const uint2 words = at<uint2>(static_cast<const uint8_t*>(array) + index);
    Octet x;
#pragma unroll
    for (int i = 0; i < kOctet; i += 2) {
      const uint32_t bytes = (i < 4 ? words.x : words.y) >> (i % 4 * 8);
      const float2 codes = sequence_.type == DType::kI8
                               ? float2{static_cast<float>(static_cast<int8_t>(bytes)),
                                        static_cast<float>(static_cast<int8_t>(bytes >> 8))}
                               : floats_of_f16_pair(f16_pair_of_e4m3(bytes));
      x[i] = codes.x * scale(i), x[i + 1] = codes.y * scale(i + 1);
    }
    return x;
  }

  const Attention& a_;
  const CachedSequence& sequence_;
  int head_;
  int padded_size_;
};

}  // namespace ingot::cuda
