#pragma once

// The grids that several kernels share.

#include "core/arithmetic.h"
#include "runtime/cuda/kernels/elementwise.h"
#include "runtime/cuda/kernels/rows.h"
#include "runtime/cuda/stream.h"

namespace ingot::cuda {

inline Geometry over_elements(int64_t count) {
  return {{ceil_div(count, kElementsPerBlock)}, kElementThreads};
}

inline Geometry over_rows(int64_t rows, int64_t columns) { return {{rows}, row_threads(columns)}; }

}  // namespace ingot::cuda
