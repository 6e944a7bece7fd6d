#include "core/error.h"
#include "runtime/c/gpu.h"

namespace ingot::c_api {

std::shared_ptr<Backend> gpu_backend_for(const runtime::Model& /*model*/,
                                         const ingot_model_options& /*options*/) {
  fail(ErrorCode::kUnsupported, "a GPU needs libingot_cuda in place of this library");
}

}  // namespace ingot::c_api
