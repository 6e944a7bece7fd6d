#include "runtime/c/gpu.h"

#include "core/error.h"
#include "runtime/cuda/backend.h"

namespace ingot::c_api {

std::shared_ptr<Backend> gpu_backend_for(const runtime::Model& model,
                                         const ingot_model_options& options) {
  require(options.isa == nullptr && options.executor == nullptr,
          "a model on a GPU takes neither an isa nor an executor");
  // Sessions share these copies. Without an owner, the last session to close would free them.
  struct Resident {
    std::shared_ptr<Backend> backend;
    runtime::Transformer weights;
  };
  const std::shared_ptr<Backend> backend = cuda::make_backend({options.threads});
  return {std::make_shared<Resident>(backend, model.transformer().on(backend->device())),
          backend.get()};
}

}  // namespace ingot::c_api
