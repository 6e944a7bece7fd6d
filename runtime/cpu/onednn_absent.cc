// Takes the place of onednn.cc in the lean library. It has no kernel for anything, so ours run.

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

}  // namespace ingot::cpu
