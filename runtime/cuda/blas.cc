#include "runtime/cuda/blas.h"

#include "core/error.h"
#include "core/shared_library.h"

namespace ingot::cuda {
namespace {

struct Functions {
  using GemmEx = cublasStatus_t(cublasHandle_t, cublasOperation_t, cublasOperation_t, int64_t,
                                int64_t, int64_t, const void*, const void*, cudaDataType, int64_t,
                                const void*, cudaDataType, int64_t, const void*, void*,
                                cudaDataType, int64_t, cublasComputeType_t, cublasGemmAlgo_t);
  SharedLibrary library{format("libcublas.so.{}", CUBLAS_VER_MAJOR),
                        "float products on a GPU need cuBLAS"};
  decltype(&cublasCreate_v2) create = INGOT_FIND(library, cublasCreate_v2);
  decltype(&cublasDestroy_v2) destroy = INGOT_FIND(library, cublasDestroy_v2);
  decltype(&cublasSetStream_v2) set_stream = INGOT_FIND(library, cublasSetStream_v2);
  decltype(&cublasGetStatusString) describe = INGOT_FIND(library, cublasGetStatusString);
  decltype(&cublasSetWorkspace_v2) set_workspace = INGOT_FIND(library, cublasSetWorkspace_v2);
  GemmEx* gemm = library.find<GemmEx*>("cublasGemmEx_64");
};

const Functions& functions() {
  static const Functions kFunctions;
  return kFunctions;
}

void check_blas(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  fail(status == CUBLAS_STATUS_ALLOC_FAILED ? ErrorCode::kOutOfMemory : ErrorCode::kIo,
       "cuBLAS failed: {}", functions().describe(status));
}

cudaDataType type_of(DType type) {
  return type == DType::kF32 ? CUDA_R_32F : type == DType::kF16 ? CUDA_R_16F : CUDA_R_16BF;
}

}  // namespace

Blas::Blas(cudaStream_t stream, std::shared_ptr<void> workspace)
    : workspace_(std::move(workspace)) {
  check_blas(functions().create(&handle_));
  check_blas(functions().set_stream(handle_, stream));
  check_blas(functions().set_workspace(handle_, workspace_.get(), kWorkspaceBytes));
}

Blas::~Blas() { functions().destroy(handle_); }

void Blas::gemm(const Gemm& g) {
  const float one = 1;
  const float kept = g.adds_to_output ? 1 : 0;
  const auto operation = [](Gemm::Factor factor) {
    return factor.transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
  };
  // cuBLAS is column-major, and so sees the transpose of everything.
  check_blas(functions().gemm(
      handle_, operation(g.right), operation(g.left), g.n, g.m, g.k, &one, g.right.matrix,
      type_of(g.factor_type), g.right.transposed ? g.k : g.n, g.left.matrix, type_of(g.factor_type),
      g.left.transposed ? g.m : g.k, &kept, g.output, type_of(g.output_type), g.n,
      CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
}

}  // namespace ingot::cuda
