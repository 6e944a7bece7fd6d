#include "core/autograd/buffer_pool.h"

#include <map>
#include <mutex>
#include <utility>
#include <vector>

namespace ingot {

struct BufferPool::Shelves {
  struct Idle {
    Tensor buffer;
    int64_t round;  // In which it came back. Each trim() starts a new one.
  };
  std::mutex mutex;
  std::map<int64_t, std::vector<Idle>> by_size;
  int64_t round = 0;
};

BufferPool::BufferPool() : shelves_(std::make_shared<Shelves>()) {}

Tensor BufferPool::take(Shape shape) {
  const int64_t bytes = byte_size(DType::kF32, shape);
  Tensor buffer;
  {
    const std::lock_guard lock(shelves_->mutex);
    if (auto& shelf = shelves_->by_size[bytes]; !shelf.empty()) {
      buffer = std::move(shelf.back().buffer);
      shelf.pop_back();
    }
  }
  if (!buffer) buffer = Tensor::empty(DType::kU8, {bytes});
  void* data = buffer.bytes().data();
  const auto give_back = [buffer, home = std::weak_ptr(shelves_)](void* /*data*/) {
    if (const auto shelves = home.lock()) {
      const std::lock_guard lock(shelves->mutex);
      shelves->by_size[buffer.size()].push_back({buffer, shelves->round});
    }
  };
  return {DType::kF32, std::move(shape), data, std::shared_ptr<void>(data, give_back)};
}

void BufferPool::clear() {
  const std::lock_guard lock(shelves_->mutex);
  shelves_->by_size.clear();
}

void BufferPool::trim() {
  const std::lock_guard lock(shelves_->mutex);
  for (auto& [bytes, shelf] : shelves_->by_size) {
    std::erase_if(shelf, [&](const Shelves::Idle& idle) { return idle.round < shelves_->round; });
  }
  ++shelves_->round;
}

}  // namespace ingot
