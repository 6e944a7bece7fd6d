#pragma once

#include <cublas_v2.h>

#include "runtime/cuda/stream.h"

namespace ingot::cuda {

// cuBLAS on one stream. The library is opened by the first of these and not linked, since it is
// half a gigabyte that a quantized model, or a run on the CPU, never needs.
class Blas {
 public:
  // What NVIDIA advises for Hopper. Without a workspace, cuBLAS allocates inside a graph.
  static constexpr size_t kWorkspaceBytes = 32 << 20;

  Blas(cudaStream_t stream, std::shared_ptr<void> workspace);
  ~Blas();
  Blas(const Blas&) = delete;
  Blas& operator=(const Blas&) = delete;

  void gemm(const Gemm& gemm);

 private:
  std::shared_ptr<void> workspace_;
  cublasHandle_t handle_ = nullptr;
};

}  // namespace ingot::cuda
