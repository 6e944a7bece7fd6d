#include "runtime/cuda/memory_pool.h"

#include <algorithm>
#include <bit>

#include "core/arithmetic.h"
#include "core/error.h"

namespace ingot::cuda {
namespace {

constexpr int64_t kMebibyte = 1 << 20;

// Large blocks come in 32 sizes to the octave, so that a slightly different batch reuses them.
// Small ones are exact, so that a sanitizer sees their ends.
int64_t block_size(int64_t bytes) {
  if (bytes <= kMebibyte) return std::max<int64_t>(bytes, 1);
  return round_up(bytes, static_cast<int64_t>(std::bit_floor<uint64_t>(bytes) / 32));
}

}  // namespace

void* MemoryPool::take(int64_t bytes) {
  const int64_t size = block_size(bytes);
  void* block = nullptr;
  if (const auto shelf = idle_.find(size); shelf != idle_.end() && !shelf->second.empty()) {
    block = shelf->second.back();
    shelf->second.pop_back();
  } else {
    const auto make_room = [&] {
      submit_();
      release_idle();
    };
    // Sizes that never come again must not pile up.
    if (held_ > 2 * most_used_ + 64 * kMebibyte) make_room();
    if ((block = stream_.allocate(size)) == nullptr) {
      make_room();
      block = stream_.allocate(size);
    }
    if (block == nullptr) {
      fail(ErrorCode::kOutOfMemory,
           "the GPU is out of memory: this needs at least {} MiB ({} in use and {} more), and the "
           "{} has {} MiB free of {}",
           ceil_div(used_ + size, kMebibyte), used_ / kMebibyte, ceil_div(size, kMebibyte),
           stream_.properties().name, stream_.free_bytes() / kMebibyte,
           stream_.properties().memory_bytes / kMebibyte);
    }
    ++allocations_;
    peak_ = std::max(peak_, held_ += size);
  }
  most_used_ = std::max(most_used_, used_ += size);
  return block;
}

void MemoryPool::give_back(void* block, int64_t bytes) {
  std::vector<void*>& shelf = idle_[block_size(bytes)];
  shelf.insert(std::ranges::upper_bound(shelf, block, std::greater<>()), block);
  used_ -= block_size(bytes);
}

void MemoryPool::release_idle() {
  for (const auto& [size, shelf] : idle_) {
    for (void* block : shelf) stream_.release(block);
  }
  idle_.clear();
  held_ = used_;
}

}  // namespace ingot::cuda
