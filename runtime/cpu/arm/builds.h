#pragma once

// What direct_kernel.cc and panel_kernel.cc define, once for each set of flags. Like
// integer_kernel.h, it must hold no inline function.

#include <cstdint>

#include "runtime/cpu/integer_kernel.h"

namespace ingot::cpu::arm {

void multiply_directly_neon(const IntegerProduct& product);
void multiply_directly_neon_dot(const IntegerProduct& product);

// The blocks of a panel. Its weights then take 16 KB, which is half of the smallest L1 cache.
inline constexpr int64_t kPanelBlocks = 16;

// Only for spans that fit a panel, or for one span that is the whole row.
void multiply_by_panels_neon_dot(const IntegerProduct& product);
void multiply_by_panels_neon_i8mm(const IntegerProduct& product);

}  // namespace ingot::cpu::arm
