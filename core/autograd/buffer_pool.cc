#include "core/autograd/buffer_pool.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "core/arithmetic.h"

namespace ingot {
namespace {

constexpr int64_t kAlignment = 64;
constexpr int64_t kSmallestChunk = int64_t{16} << 20;
constexpr int64_t kLargestGrowth = int64_t{1} << 30;

// Its pages cost nothing until they are touched, and taking the first gap touches the fewest.
struct Chunk {
  explicit Chunk(int64_t bytes) : memory(Tensor::empty(DType::kU8, {bytes})), gaps({{0, bytes}}) {}

  bool is_unused() const { return !gaps.empty() && gaps.begin()->second == memory.size(); }

  // Returns the offset, or -1 if no gap is large enough.
  int64_t take(int64_t bytes) {
    const auto gap =
        std::ranges::find_if(gaps, [=](const auto& free) { return free.second >= bytes; });
    if (gap == gaps.end()) return -1;
    const auto [offset, size] = *gap;
    gaps.erase(gap);
    if (size > bytes) gaps.emplace(offset + bytes, size - bytes);
    return offset;
  }

  void give_back(int64_t offset, int64_t bytes) {
    if (const auto after = gaps.extract(offset + bytes)) bytes += after.mapped();
    const auto gap = gaps.emplace(offset, bytes).first;
    if (gap == gaps.begin()) return;
    if (const auto before = std::prev(gap); before->first + before->second == offset) {
      before->second += bytes;
      gaps.erase(gap);
    }
  }

  Tensor memory;
  std::map<int64_t, int64_t> gaps;  // Sizes by offset.
};

}  // namespace

struct BufferPool::Arena {
  std::pair<std::shared_ptr<Chunk>, int64_t> take(int64_t bytes) {
    const std::lock_guard lock(mutex);
    peak = std::max(peak, taken += bytes);
    int64_t capacity = 0;
    for (const auto& chunk : chunks) {
      if (const int64_t offset = chunk->take(bytes); offset >= 0) return {chunk, offset};
      capacity += chunk->memory.size();
    }
    const auto& added = chunks.emplace_back(std::make_shared<Chunk>(
        std::max(bytes, std::clamp(capacity, kSmallestChunk, kLargestGrowth))));
    return {added, added->take(bytes)};
  }

  std::mutex mutex;
  std::vector<std::shared_ptr<Chunk>> chunks;
  int64_t taken = 0;
  int64_t peak = 0;
};

BufferPool::BufferPool() : arena_(std::make_shared<Arena>()) {}

Tensor BufferPool::take(DType type, Shape shape) {
  const int64_t bytes = round_up(byte_size(type, shape) + 1, kAlignment);
  const auto place = arena_->take(bytes);
  void* data = place.first->memory.bytes().data() + place.second;
  const auto give_back = [place, bytes, home = std::weak_ptr(arena_)](void* /*data*/) {
    if (const auto arena = home.lock()) {
      const std::lock_guard lock(arena->mutex);
      place.first->give_back(place.second, bytes);
      arena->taken -= bytes;
    }
  };
  return {type, std::move(shape), data, std::shared_ptr<void>(data, give_back)};
}

void BufferPool::clear() {
  const std::lock_guard lock(arena_->mutex);
  std::erase_if(arena_->chunks, [](const auto& chunk) { return chunk->is_unused(); });
  arena_->peak = arena_->taken;
}

int64_t BufferPool::peak_bytes() const {
  const std::lock_guard lock(arena_->mutex);
  return arena_->peak;
}

}  // namespace ingot
