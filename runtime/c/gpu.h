#pragma once

// gpu.cc gives libingot_cuda its back end. The other libraries link gpu_absent.cc.

#include <memory>

#include "runtime/c/ingot.h"
#include "runtime/model.h"

namespace ingot::c_api {

// The model's weights stay on the GPU for as long as the result lives.
std::shared_ptr<Backend> gpu_backend_for(const runtime::Model& model,
                                         const ingot_model_options& options);

}  // namespace ingot::c_api
