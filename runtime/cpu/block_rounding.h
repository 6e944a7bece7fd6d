#pragma once

// The default grid of activations, which every layer of every token passes through, on vectors. It
// gives the codes and scales of quantize_row.

#include <cstdint>

#include "runtime/cpu/integer_kernel.h"
#include "runtime/cpu/isa.h"

namespace ingot::cpu {

// Rounds whole blocks to grids::kBlockInt8, and writes their codes `stride` apart. Each gets a
// span, whose offset is the sum of its codes.
using BlockRounding = void (*)(const float* values, int64_t blocks, int8_t* codes, int64_t stride,
                               InputSpan* spans);

BlockRounding block_rounding(Isa isa);

}  // namespace ingot::cpu
