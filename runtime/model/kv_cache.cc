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

void KvCache::reserve(int64_t length, Device* device) {
  require(layers_.empty() || layers_.front().keys.device() == device,
          "a cache cannot move from one device to another");
  if (layers_.size() == layouts_.size() && layers_.back().capacity() >= length) return;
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
  while (layers_.size() < layouts_.size()) {
    const auto& [type, shape] = layouts_[layers_.size()];
    layers_.emplace_back(type, shape.kv_heads, shape.head_size, room, device);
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
    add_starts(layer.keys, round_up(positions, KvLayer::kTile) * layer.keys.shape()[2]);
    add_starts(layer.values, layer.value_index(0, positions));
    add_starts(layer.key_scales, positions);
    add_starts(layer.value_scales, positions);
  }
  return result;
}

int64_t KvCache::bytes_for(int64_t positions) const {
  int64_t bytes = 0;
  for (const auto& [type, shape] : layouts_) {
    const int64_t elements = round_up(positions, KvLayer::kTile) * shape.head_size +
                             positions * round_up(shape.head_size, KvLayer::kTile);
    const int64_t scales = size_of(type) == 1 ? 2 * positions : 0;
    bytes += shape.kv_heads * (elements * size_of(type) + scales * size_of(DType::kF32));
  }
  return bytes;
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
