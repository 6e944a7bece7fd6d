#pragma once

#include <memory>

#include "core/autograd/training_backend.h"
#include "runtime/cpu/backend.h"

namespace ingot::cpu {

// Its forward() is make_backend(options), and `products` is its product_type(). With kI8 that is
// bf16, and the gradients of linear layers are multiplied as byte_product.h says.
std::shared_ptr<TrainingBackend> make_training_backend(const Options& options = {},
                                                       DType products = DType::kF32);

}  // namespace ingot::cpu
