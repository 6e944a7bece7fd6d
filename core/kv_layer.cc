#include "core/kv_layer.h"

#include <vector>

#include "core/arithmetic.h"
#include "core/error.h"
#include "core/per_thread.h"
#include "core/quant/quantizer.h"

namespace ingot {
namespace {

template <class Stored>
constexpr bool kHasScale = sizeof(Stored) == 1;

template <class Body>
void with_stored_type(DType type, const Body& body) {
  if (type == DType::kF16) return body(F16{});
  if (type == DType::kI8) return body(int8_t{});
  if (type == DType::kE4m3) return body(E4m3{});
  return body(float{});
}

// These two return the scale. The first is too large to copy into each version of store_in().
[[gnu::noinline]] float round_to_bytes(DType type, const float* values, int64_t count,
                                       int8_t* target, int64_t stride) {
  auto& codes = per_thread<std::vector<int8_t>>([] {});
  codes.resize(count);
  Grid grid;
  quantize_row(cache_grid(type), values, count, codes.data(), &grid);
  for (int64_t i = 0; i < count; ++i) target[i * stride] = codes[i];
  return grid.scale;
}

template <class Stored>
float round_head(const float* values, int64_t count, Stored* target, int64_t stride) {
  if constexpr (kHasScale<Stored>) {
    return round_to_bytes(std::is_same_v<Stored, E4m3> ? DType::kE4m3 : DType::kI8, values, count,
                          reinterpret_cast<int8_t*>(target), stride);
  } else {
    for (int64_t i = 0; i < count; ++i) target[i * stride] = static_cast<Stored>(values[i]);
    return 1;
  }
}

INGOT_VECTORIZED void store_in(KvLayer& cache, int64_t head, int64_t position, const float* key,
                               const float* value) {
  with_stored_type(cache.keys.dtype(), [&]<class Stored>(Stored) {
    const int64_t size = cache.keys.shape()[2];
    const float key_scale = round_head(
        key, size, cache.keys.data<Stored>() + cache.key_index(head, position), KvLayer::kTile);
    const float value_scale =
        round_head(value, size, cache.values.data<Stored>() + cache.value_index(head, position), 1);
    if (kHasScale<Stored>) {
      cache.key_scales.row(head)[position] = key_scale;
      cache.value_scales.row(head)[position] = value_scale;
    }
  });
}

[[gnu::cold]] Tensor unfilled(DType type, Shape shape, Device* device) {
  return device != nullptr ? Tensor::empty(type, std::move(shape), device)
                           : Tensor::zeros(type, std::move(shape));
}

}  // namespace

[[gnu::cold]] KvLayer::KvLayer(DType type, int64_t kv_heads, int64_t head_size, int64_t capacity,
                               Device* device)
    : keys(unfilled(type, {kv_heads, ceil_div(capacity, kTile), head_size, kTile}, device)),
      values(unfilled(type, {kv_heads, capacity, round_up(head_size, kTile)}, device)) {
  require(holds(type), "no KV cache holds {}", name_of(type));
  if (size_of(type) > 1) return;
  key_scales = unfilled(DType::kF32, {kv_heads, capacity}, device);
  value_scales = unfilled(DType::kF32, {kv_heads, capacity}, device);
}

[[gnu::cold]] std::vector<Tensor> KvLayer::pieces(int64_t first, int64_t count) const {
  std::vector<Tensor> result;
  // A part of each head's row, so that the pages of the rest stay untouched.
  const auto add = [&](const Tensor& heads, int64_t per_position, int64_t positions) {
    for (int64_t head = 0; heads && count > 0 && head < heads.rows(); ++head) {
      result.push_back(
          heads.reshaped({heads.size()})
              .slice_rows(head * heads.columns() + first * per_position, positions * per_position));
    }
  };
  add(keys, keys.shape()[2], round_up(count, kTile));
  add(values, values.shape()[2], count);
  add(key_scales, 1, count);
  add(value_scales, 1, count);
  return result;
}

[[gnu::cold]] KvLayer KvLayer::moved(int64_t first, int64_t count, int64_t capacity) const {
  KvLayer other(keys.dtype(), keys.rows(), keys.shape()[2], capacity, keys.device());
  const std::vector<Tensor> targets = other.pieces(0, count);
  for (size_t i = 0; const Tensor& piece : pieces(first, count)) piece.copy_to(targets[i++]);
  return other;
}

bool KvLayer::holds(DType type) {
  return type == DType::kF32 || type == DType::kF16 || type == DType::kI8 || type == DType::kE4m3;
}

void KvLayer::store(int64_t head, int64_t position, const float* key, const float* value) {
  store_in(*this, head, position, key, value);
}

[[gnu::cold]] void KvLayer::load(int64_t head, int64_t position, float* key, float* value) const {
  with_stored_type(keys.dtype(), [&]<class Stored>(Stored) {
    for (int64_t i = 0; i < keys.shape()[2]; ++i) {
      key[i] = static_cast<float>(keys.data<Stored>()[key_index(head, position) + i * kTile]);
      value[i] = static_cast<float>(values.data<Stored>()[value_index(head, position) + i]);
      if (!kHasScale<Stored>) continue;
      key[i] *= key_scales.row(head)[position];
      value[i] *= value_scales.row(head)[position];
    }
  });
}

}  // namespace ingot
