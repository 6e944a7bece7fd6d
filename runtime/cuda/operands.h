#pragma once

#include <type_traits>
#include <utility>
#include <vector>

#include "core/error.h"
#include "runtime/cuda/gpu.h"

namespace ingot::cuda {

// The tensors of one operation, as kernels address them. Those of the host are copied to the GPU,
// and outputs back again at the end. No tensor gives a null pointer.
class Operands {
 public:
  // Runs an operation, exclusively.
  template <class Operation>
  static void of(Gpu& gpu, const Operation& operation) {
    gpu.exclusively([&] {
      Operands operands(gpu);
      operation(operands);
      for (const auto& [copy, original] : operands.outputs_) copy.copy_to(original);
    });
  }

  template <class T = float>
  const T* in(const Tensor& tensor) {
    return static_cast<const T*>(
        address<T>(tensor, tensor.device() == &gpu_ ? Tensor() : tensor.on(&gpu_)));
  }
  float* out(const Tensor& tensor) {
    return written(tensor, tensor && tensor.device() != &gpu_
                               ? gpu_.allocate(tensor.dtype(), tensor.shape())
                               : Tensor());
  }
  float* in_out(const Tensor& tensor) {
    return written(tensor, tensor.device() == &gpu_ ? Tensor() : tensor.on(&gpu_));
  }
  // These last for the operation. `tensor` is on the GPU.
  void* keep(Tensor tensor) { return held_.emplace_back(std::move(tensor)).address(); }
  template <class T = float>
  T* scratch(int64_t count) {
    return static_cast<T*>(
        keep(gpu_.allocate(DType::kU8, {count * static_cast<int64_t>(sizeof(T))})));
  }

 private:
  explicit Operands(Gpu& gpu) : gpu_(gpu) {}

  // A T of void takes any type.
  template <class T>
  void* address(const Tensor& tensor, Tensor copy) {
    if constexpr (!std::is_void_v<T>) {
      if (tensor && tensor.dtype() != dtype_of<T>()) {
        fail(ErrorCode::kInvalidArgument, "expected a tensor of {}, but got one of {}",
             name_of(dtype_of<T>()), name_of(tensor.dtype()));
      }
    }
    return copy ? keep(std::move(copy)) : tensor.address();
  }
  float* written(const Tensor& tensor, const Tensor& copy) {
    if (copy) outputs_.emplace_back(copy, tensor);
    return static_cast<float*>(address<float>(tensor, copy));
  }

  Gpu& gpu_;
  std::vector<Tensor> held_;
  std::vector<std::pair<Tensor, Tensor>> outputs_;
};

}  // namespace ingot::cuda
