#pragma once

#include <memory>

#include "core/autograd/training_backend.h"
#include "runtime/cuda/backend.h"

namespace ingot::cuda {

// Its forward() is make_backend(options).
std::shared_ptr<TrainingBackend> make_training_backend(const Options& options = {});

}  // namespace ingot::cuda
