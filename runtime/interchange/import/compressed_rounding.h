#pragma once

// compressed-tensors may save a layer uncompressed: its float weight, beside the scales with which
// each forward pass rounds it.

#include "core/quant/quantizer.h"
#include "core/tensor.h"
#include "core/thread_pool.h"
#include "runtime/interchange/import/stored_layer.h"

namespace ingot::importing {

// The codes of that rounding, one in each byte. `stored` has the scales and zero points.
// PyTorch rounds each quotient to `arithmetic` first, which in bf16 moves many codes.
Tensor rounded_codes(const QuantSpec& grid, const Tensor& weight, const StoredCodes& stored,
                     DType arithmetic, ThreadPool& threads);

}  // namespace ingot::importing
