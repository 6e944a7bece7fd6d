#pragma once

#include "core/tensor.h"
#include "core/thread_pool.h"

namespace ingot {

// Multiplies each row, in place, by Sylvester's Hadamard matrix over the square root of its size,
// which is a power of two. The tensor is f32, on the host.
void hadamard_rows(Tensor& rows, ThreadPool& threads);

}  // namespace ingot
