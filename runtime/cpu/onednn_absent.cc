// Takes the place of onednn.cc in the lean library, and on Arm. It has no kernel for anything, so
// ours run.

#include "core/error.h"
#include "runtime/cpu/onednn.h"

namespace ingot::cpu {
namespace {

[[noreturn]] void refuse() {
  fail(ErrorCode::kUnsupported, "this library was built without oneDNN");
}

}  // namespace

std::optional<std::string> onednn_kernel(ThreadPool& /*threads*/, const LinearWeights& /*layer*/,
                                         int64_t /*rows*/) {
  return std::nullopt;
}

std::optional<std::string> onednn_integer_kernel(ThreadPool& /*threads*/,
                                                 const PackedMatrix& /*weight*/, int64_t /*rows*/) {
  return std::nullopt;
}

void onednn_linear(ThreadPool& /*threads*/, const Tensor& /*input*/, const LinearWeights& /*layer*/,
                   Tensor& /*output*/) {
  refuse();
}

void onednn_integer_sums(ThreadPool& /*threads*/, const uint8_t* /*codes*/, int64_t /*rows*/,
                         const PackedMatrix& /*weight*/, int32_t* /*sums*/) {
  refuse();
}

void limit_onednn(Isa /*isa*/) {}

bool onednn_gains_from_bf16() { return false; }

bool onednn_matmul(ThreadPool& /*threads*/, const Tensor& /*left*/, bool /*transposes_left*/,
                   const Tensor& /*right*/, bool /*transposes_right*/, Tensor& /*output*/) {
  refuse();
}

void onednn_gemm(ThreadPool& /*threads*/, int64_t /*m*/, int64_t /*n*/, int64_t /*k*/,
                 GemmOperand /*a*/, GemmOperand /*b*/, float /*beta*/, float* /*c*/,
                 int64_t /*c_stride*/) {
  refuse();
}

}  // namespace ingot::cpu
