#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <vector>

#include "runtime/cuda/stream.h"

namespace ingot::cuda {

// Keeps the blocks that come back, since CUDA's allocator stalls the device. A block may serve
// again while earlier work on it is still queued, because one stream runs everything in order. Work
// that repeats gets the same addresses each time, which lets it be one graph.
class MemoryPool {
 public:
  // `submit` hands the stream all work that may still use an idle block.
  MemoryPool(Stream& stream, std::function<void()> submit)
      : stream_(stream), submit_(std::move(submit)) {}
  ~MemoryPool() { release_idle(); }
  MemoryPool(const MemoryPool&) = delete;
  MemoryPool& operator=(const MemoryPool&) = delete;

  // Fails with kOutOfMemory.
  void* take(int64_t bytes);
  void give_back(void* block, int64_t bytes);

  int64_t peak_bytes() const { return peak_; }
  // How often the stream has been asked for memory.
  int64_t allocations() const { return allocations_; }

 private:
  void release_idle();

  Stream& stream_;
  std::function<void()> submit_;
  std::map<int64_t, std::vector<void*>> idle_;  // By size, and then by falling address.
  int64_t used_ = 0;
  int64_t held_ = 0;  // Idle blocks too.
  int64_t most_used_ = 0;
  int64_t peak_ = 0;
  int64_t allocations_ = 0;
};

}  // namespace ingot::cuda
