#include "runtime/model/kv_cache.h"

#include <algorithm>
#include <bit>

#include "core/arithmetic.h"
#include "core/error.h"

namespace ingot::runtime {
namespace {

// Copies the start of each head's row. The pages of the rest stay untouched.
void copy_starts(const Tensor& source, const Tensor& target, int64_t count) {
  for (int64_t head = 0; source && head < source.rows(); ++head) {
    const auto start = [&](const Tensor& heads) {
      return heads.reshaped({heads.size()}).slice_rows(head * heads.columns(), count);
    };
    start(source).copy_to(start(target));
  }
}

}  // namespace

KvCache::KvCache(const ModelInfo& model, int64_t capacity, std::optional<DType> type)
    : shape_(model.spec.attention(0)), capacity_(capacity) {
  const ModelSpec& spec = model.spec;
  require(capacity >= 1 && capacity <= spec.max_positions,
          "this model takes a context of 1 to {} tokens, not {}", spec.max_positions, capacity);
  for (int64_t i = 0; i < spec.layers; ++i) types_.push_back(type.value_or(model.kv_type(i)));
}

void KvCache::reserve(int64_t length, Device* device) {
  // The host's pages cost nothing until they are touched. A device's do, so there it doubles.
  constexpr int64_t kFirstRoom = 1024;
  const int64_t room =
      device == nullptr
          ? capacity_
          : std::min<int64_t>(capacity_, std::bit_ceil<uint64_t>(std::max(length, kFirstRoom)));
  require(layers_.empty() || layers_.front().keys.device() == device,
          "a cache cannot move from one device to another");
  for (KvLayer& layer : layers_) {
    if (layer.capacity() < length) layer = layer.enlarged(room);
  }
  while (layers_.size() < types_.size()) {
    layers_.emplace_back(types_[layers_.size()], shape_.kv_heads, shape_.head_size, room, device);
  }
}

KvCache KvCache::clone() const {
  KvCache copy = *this;
  copy.layers_.clear();
  if (length_ == 0) return copy;
  copy.reserve(length_, layers_.front().keys.device());
  for (size_t i = 0; i < layers_.size(); ++i) {
    const KvLayer& from = layers_[i];
    const KvLayer& to = copy.layers_[i];
    copy_starts(from.keys, to.keys, round_up(length_, KvLayer::kTile) * shape_.head_size);
    copy_starts(from.values, to.values, from.value_index(0, length_));
    copy_starts(from.key_scales, to.key_scales, length_);
    copy_starts(from.value_scales, to.value_scales, length_);
  }
  return copy;
}

}  // namespace ingot::runtime
