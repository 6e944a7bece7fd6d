#pragma once

#include <memory>

#include "core/autograd/training_backend.h"
#include "runtime/cpu/backend.h"

namespace ingot::cpu {

// Its forward() is make_backend(options), and `products` is its product_type().
std::shared_ptr<TrainingBackend> make_training_backend(const Options& options = {},
                                                       DType products = DType::kF32);

}  // namespace ingot::cpu
