#pragma once

// Products of float matrices in 8-bit integers, for the backward pass. On AVX2 they have four times
// the peak of f32.
//
// Each run of 128 values along the sum gets a scale of its own, which leaves an error of about 2%
// of a typical result. That is far below the noise between one batch's gradient and the next. The
// bits depend on neither the threads nor the instruction set, and a value that is not finite spoils
// every result that it enters.

#include "core/autograd/training_backend.h"
#include "runtime/cpu/byte_product_kernel.h"
#include "runtime/cpu/isa.h"

namespace ingot::cpu {

ByteKernel byte_kernel(Isa isa);

// What becomes of a product. The last may leave out any of it above the diagonal.
enum class ByteResult : uint8_t { kStored, kAdded, kAddedToLower };

// output = left * right. The left operand and the output are f32, and `right` is of any kind.
void byte_product(ByteKernel kernel, ThreadPool& threads, MatmulOperand left, const Weight& right,
                  Tensor& output, ByteResult result = ByteResult::kStored);

}  // namespace ingot::cpu
