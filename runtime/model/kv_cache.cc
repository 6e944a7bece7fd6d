#include "runtime/model/kv_cache.h"

#include <sys/resource.h>
#include <algorithm>
#include <array>
#include <bit>

#include "core/arithmetic.h"
#include "core/error.h"

namespace ingot::runtime {

namespace {

bool is_address_space_limited() {
  return std::ranges::any_of(std::array{RLIMIT_AS, RLIMIT_DATA}, [](auto resource) {
    rlimit limit = {};
    return getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
  });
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
  require(layers_.empty() || layers_.front().keys.device() == device,
          "a cache cannot move from one device to another");
  if (layers_.size() == types_.size() && layers_.back().capacity() >= length) return;
  // The host's pages cost nothing until they are touched. Where they do, the room doubles as it
  // fills.
  constexpr int64_t kFirstRoom = 1024;
  const int64_t room =
      device == nullptr && !is_address_space_limited()
          ? capacity_
          : std::min<int64_t>(capacity_, std::bit_ceil<uint64_t>(std::max(length, kFirstRoom)));
  for (KvLayer& layer : layers_) {
    if (layer.capacity() < length) layer = layer.enlarged(room);
  }
  while (layers_.size() < types_.size()) {
    layers_.emplace_back(types_[layers_.size()], shape_.kv_heads, shape_.head_size, room, device);
  }
}

void KvCache::extend(int64_t length, Device* device) {
  reserve(length, device);
  length_ = length;
}

std::vector<Tensor> KvCache::pieces(int64_t positions) const {
  std::vector<Tensor> result;
  // The start of each head's row, so that the pages of the rest stay untouched.
  const auto add_starts = [&](const Tensor& heads, int64_t count) {
    for (int64_t head = 0; heads && count > 0 && head < heads.rows(); ++head)
      result.push_back(heads.reshaped({heads.size()}).slice_rows(head * heads.columns(), count));
  };
  for (const KvLayer& layer : layers_) {
    add_starts(layer.keys, round_up(positions, KvLayer::kTile) * shape_.head_size);
    add_starts(layer.values, layer.value_index(0, positions));
    add_starts(layer.key_scales, positions);
    add_starts(layer.value_scales, positions);
  }
  return result;
}

int64_t KvCache::bytes_for(int64_t positions) const {
  const int64_t elements = round_up(positions, KvLayer::kTile) * shape_.head_size +
                           positions * round_up(shape_.head_size, KvLayer::kTile);
  int64_t bytes = 0;
  for (const DType type : types_)
    bytes +=
        elements * size_of(type) + (size_of(type) == 1 ? 2 * positions * size_of(DType::kF32) : 0);
  return bytes * shape_.kv_heads;
}

KvCache KvCache::clone() const {
  KvCache copy = *this;
  copy.layers_.clear();
  if (length_ == 0) return copy;
  copy.reserve(length_, layers_.front().keys.device());
  const std::vector<Tensor> targets = copy.pieces(length_);
  for (size_t i = 0; const Tensor& piece : pieces(length_)) piece.copy_to(targets[i++]);
  return copy;
}

}  // namespace ingot::runtime
