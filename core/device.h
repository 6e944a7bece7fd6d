#pragma once

#include <cstdint>

#include "core/tensor.h"

namespace ingot {

// Memory that the host cannot read, such as a GPU's. Its tensors keep it alive. Wherever a
// `Device*` is asked for, null stands for the host. Any thread may call it.
class Device {
 public:
  virtual ~Device() = default;

  // Fails with kOutOfMemory, and says how much was needed.
  virtual Tensor allocate(DType type, Shape shape) = 0;
  // Each tensor is here or on the host. Two that are both here may have different float types.
  virtual void copy(const Tensor& source, Tensor& target) = 0;
  virtual void clear(Tensor& tensor) = 0;
  // A copy of a tensor that never changes. All who ask for the same one share it.
  virtual Tensor mirror(const Tensor& constant) = 0;

  // The most memory that has been held at once.
  virtual int64_t peak_bytes() = 0;
};

// Device::mirror, where there is a tensor and it is not there already.
inline Tensor mirrored(const Tensor& constant, Device* device) {
  if (device == nullptr || !constant || constant.device() == device) return constant.on(device);
  return device->mirror(constant);
}

}  // namespace ingot
