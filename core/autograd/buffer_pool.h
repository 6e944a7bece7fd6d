#pragma once

#include <memory>

#include "core/tensor.h"

namespace ingot {

// Hands out tensors whose memory comes back when their last handle goes. Every training step asks
// for the same gigabytes, and fresh pages would cost a fault each. Tensors may outlive the pool.
class BufferPool {
 public:
  BufferPool();

  // f32, with whatever an earlier use left in it.
  Tensor take(Shape shape);
  // Frees the buffers that nobody has taken since the last call.
  void trim();
  // Frees all that are not in use.
  void clear();

 private:
  struct Shelves;
  std::shared_ptr<Shelves> shelves_;
};

}  // namespace ingot
