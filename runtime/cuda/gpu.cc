#include "runtime/cuda/gpu.h"

#include "core/error.h"
#include "runtime/cuda/geometry.h"

namespace ingot::cuda {
namespace {

constexpr int64_t kConstantBytes = 1 << 20;
constexpr int64_t kConstantAlignment = 16;

}  // namespace

Gpu::Gpu(std::unique_ptr<Stream> stream)
    : stream_(std::move(stream)),
      queue_(*stream_),
      pool_(*stream_, [this] { submit(); }),
      device_constants_(static_cast<std::byte*>(pool_.take(kConstantBytes))) {}

Gpu::~Gpu() { pool_.give_back(device_constants_, kConstantBytes); }

Tensor Gpu::allocate(DType type, Shape shape) {
  const int64_t bytes = byte_size(type, shape);
  const std::lock_guard lock(mutex_);
  const std::shared_ptr<void> block(pool_.take(bytes),
                                    [self = shared_from_this(), bytes](void* memory) {
                                      const std::lock_guard returning(self->mutex_);
                                      self->pool_.give_back(memory, bytes);
                                    });
  return {type, std::move(shape), block.get(), block, this};
}

void Gpu::copy(const Tensor& source, Tensor& target) {
  if (source.size() == 0) return;
  exclusively([&] {
    if (source.dtype() != target.dtype()) {
      require(is_float(source.dtype()) && is_float(target.dtype()), "cannot convert {} to {}",
              name_of(source.dtype()), name_of(target.dtype()));
      return launch(
          convert_kernel(), over_elements(source.size()),
          {source.address(), source.dtype(), target.address(), target.dtype(), source.size()});
    }
    using enum Stream::Direction;
    stream().copy(source.device() == nullptr   ? kToDevice
                  : target.device() == nullptr ? kToHost
                                               : kWithinDevice,
                  source.address(), target.address(), source.byte_size());
  });
}

void Gpu::clear(Tensor& tensor) {
  exclusively([&] { stream().clear(tensor.address(), tensor.byte_size()); });
}

Tensor Gpu::mirror(const Tensor& constant) {
  const std::lock_guard lock(mutex_);
  const std::pair<const void*, int64_t> key = {constant.address(), constant.byte_size()};
  std::shared_ptr<Mirror> mirror = mirrors_[key].lock();
  if (!mirror) {
    mirror = std::make_shared<Mirror>(constant, constant.on(this));
    constant.release_pages();
    std::erase_if(mirrors_, [](const auto& entry) { return entry.second.expired(); });
    mirrors_[key] = mirror;
  }
  return {constant.dtype(), constant.shape(), mirror->copy.address(), mirror, this};
}

int64_t Gpu::peak_bytes() {
  const std::lock_guard lock(mutex_);
  return pool_.peak_bytes();
}

void Gpu::exclusively(const std::function<void()>& body) {
  const std::lock_guard lock(mutex_);
  const auto leave = [&] {
    if (--depth_ > 0) return;
    const std::vector<Tensor> until_submitted = std::exchange(large_constants_, {});
    submit();
    constants_.clear();
    constants_sent_ = 0;
    launches_ = 0;
  };
  ++depth_;
  try {
    body();
  } catch (...) {
    // Operations that returned before the failure must still take effect.
    leave();
    throw;
  }
  leave();
}

Stream& Gpu::stream() {
  submit();
  return *stream_;
}

const void* Gpu::constant_bytes(std::span<const std::byte> bytes) {
  const int64_t first = round_up(std::ssize(constants_), kConstantAlignment);
  if (first + std::ssize(bytes) > kConstantBytes) {
    const Tensor& copy = large_constants_.emplace_back(allocate(DType::kU8, {std::ssize(bytes)}));
    stream().copy(Stream::Direction::kToDevice, bytes.data(), copy.address(), copy.size());
    return copy.address();
  }
  constants_.resize(first);
  constants_.insert(constants_.end(), bytes.begin(), bytes.end());
  return device_constants_ + first;
}

void Gpu::submit() {
  if (const size_t first = std::exchange(constants_sent_, constants_.size());
      first < constants_.size()) {
    stream_->copy(Stream::Direction::kToDevice, &constants_[first], device_constants_ + first,
                  static_cast<int64_t>(constants_.size() - first));
  }
  queue_.submit();
}

}  // namespace ingot::cuda
