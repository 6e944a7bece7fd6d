#pragma once

#include "runtime/cuda/kernels/common.cuh"
#include "runtime/cuda/kernels/elementwise.h"

namespace ingot::cuda {

__device__ inline int64_t first_element() {
  return int64_t{blockIdx.x} * kElementsPerBlock + 4 * thread_index();
}

}  // namespace ingot::cuda
