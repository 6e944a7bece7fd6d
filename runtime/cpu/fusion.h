#pragma once

#include <cstdint>
#include <functional>

#include "core/tensor.h"

namespace ingot::cpu {

// The steps around a product, which it runs while their rows are in the cache, and without a
// barrier of their own.
struct Fusion {
  // Makes one row of the input, whose tensor then gives only the shape. Calls for different rows
  // may run at once.
  std::function<void(int64_t row, float* values)> fill_row;
  // What the result of the product's one layer is added to.
  Tensor* total = nullptr;
};

}  // namespace ingot::cpu
