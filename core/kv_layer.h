#pragma once

#include <cstdint>
#include <vector>

#include "core/tensor.h"

namespace ingot {

// The keys and values of one sequence in one layer, as f32, f16, i8 or e4m3. The last two have a
// scale for each head at each position.
//
// Keys are transposed in tiles of positions, so that a vector of scores needs no sum across its
// lanes. Values are padded to whole vectors. Unfilled positions hold zeros on the host, and
// anything on a device.
struct KvLayer {
  static constexpr int64_t kTile = 32;

  KvLayer(DType type, int64_t kv_heads, int64_t head_size, int64_t capacity,
          Device* device = nullptr);
  static bool holds(DType type);

  // Views of all that holds `count` positions from `first`, where a tile starts: the keys of each
  // head in whole tiles, then the values of each, and then any scales.
  std::vector<Tensor> pieces(int64_t first, int64_t count) const;
  // A layer of another capacity, whose first positions are a copy of those.
  KvLayer moved(int64_t first, int64_t count, int64_t capacity) const;

  // Rounds and stores one head's key and value at one position.
  void store(int64_t head, int64_t position, const float* key, const float* value);
  void load(int64_t head, int64_t position, float* key, float* value) const;

  int64_t capacity() const { return values.shape()[1]; }
  // Indices of a position's first element. A key's elements lie kTile apart, a value's together.
  int64_t key_index(int64_t head, int64_t position) const {
    return head * keys.columns() + position / kTile * keys.shape()[2] * kTile + position % kTile;
  }
  int64_t value_index(int64_t head, int64_t position) const {
    return head * values.columns() + position * values.shape()[2];
  }

  Tensor keys;    // [kv_heads, tiles, head_size, kTile]
  Tensor values;  // [kv_heads, capacity, padded head_size]
  // f32 [kv_heads, capacity], or none.
  Tensor key_scales;
  Tensor value_scales;
};

}  // namespace ingot
