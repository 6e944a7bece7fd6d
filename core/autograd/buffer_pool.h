#pragma once

#include <memory>

#include "core/tensor.h"

namespace ingot {

// Hands out tensors whose memory comes back when their last handle goes. Every training step asks
// for the same gigabytes, and fresh pages would cost a fault each. Neighbouring gaps are joined, so
// the gradients of weights move in where activations have left. Tensors may outlive the pool.
class BufferPool {
 public:
  BufferPool();

  // With whatever an earlier use left in it.
  Tensor take(DType type, Shape shape);
  // Frees the chunks of memory that no tensor lies in.
  void clear();
  // The most that its tensors have taken at one time since the last clear().
  int64_t peak_bytes() const;

 private:
  struct Arena;
  std::shared_ptr<Arena> arena_;
};

}  // namespace ingot
