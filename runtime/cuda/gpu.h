#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <utility>
#include <vector>

#include "core/device.h"
#include "runtime/cuda/launch_queue.h"
#include "runtime/cuda/memory_pool.h"

namespace ingot::cuda {

// A GPU's memory and one stream of work on it. Make one with std::make_shared.
class Gpu final : public Device, public std::enable_shared_from_this<Gpu> {
 public:
  explicit Gpu(std::unique_ptr<Stream> stream);
  ~Gpu() override;

  Tensor allocate(DType type, Shape shape) override;
  void copy(const Tensor& source, Tensor& target) override;
  void clear(Tensor& tensor) override;
  Tensor mirror(const Tensor& constant) override;
  int64_t peak_bytes() override;

  const Properties& properties() const { return stream_->properties(); }

  // Runs `body` while no other thread uses the GPU. Launches wait until there are kFirstLaunches,
  // and the rest until the outermost call ends, or until something needs their results. All that
  // follows is for use within one.
  void exclusively(const std::function<void()>& body);

  template <class Arguments>
  void launch(Kernel<Arguments> kernel, const Geometry& geometry, const Arguments& arguments) {
    if (geometry.grid[0] == 0) return;
    queue_.add(kernel, geometry, arguments);
    if (++launches_ == kFirstLaunches) submit();
  }
  LaunchQueue& queue() { return queue_; }
  const MemoryPool& pool() const { return pool_; }
  // With everything so far submitted to it.
  Stream& stream();

  // Waits for the work so far.
  template <class T>
  void read(const T* source, std::span<T> target) {
    stream().copy(Stream::Direction::kToHost, source, target.data(),
                  static_cast<int64_t>(target.size_bytes()));
  }

  // A copy on the device, which lasts until the outermost call ends. Small ones travel together,
  // just ahead of the launches, and do not cut a run in two.
  template <class T>
  const T* constants(std::span<const T> values) {
    return static_cast<const T*>(constant_bytes(std::as_bytes(values)));
  }

 private:
  // So many go ahead of the rest of a call's, and keep the GPU busy while the host prepares those.
  static constexpr int64_t kFirstLaunches = 24;

  const void* constant_bytes(std::span<const std::byte> bytes);
  void submit();

  std::recursive_mutex mutex_;
  int depth_ = 0;
  int64_t launches_ = 0;  // In the outermost call.
  std::unique_ptr<Stream> stream_;
  LaunchQueue queue_;
  MemoryPool pool_;

  std::byte* device_constants_;
  std::vector<std::byte> constants_;
  size_t constants_sent_ = 0;
  std::vector<Tensor> large_constants_;

  // A mirror keeps its original alive, so that no other tensor can take that address.
  struct Mirror {
    Tensor original;
    Tensor copy;
  };
  std::map<std::pair<const void*, int64_t>, std::weak_ptr<Mirror>> mirrors_;
};

}  // namespace ingot::cuda
