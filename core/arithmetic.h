#pragma once

#include <cstdint>

// Compiles a function of plain loops twice, and picks the AVX2 copy where the machine has it. Both
// copies give the same bits: the compiler may neither fuse nor reorder float operations.
#if defined(__x86_64__) && !defined(__clang__)
#define INGOT_VECTORIZED [[gnu::target_clones("arch=x86-64-v3", "default"), gnu::flatten]]
#else
#define INGOT_VECTORIZED
#endif

namespace ingot {

constexpr int64_t ceil_div(int64_t value, int64_t divisor) {
  return (value + divisor - 1) / divisor;
}

constexpr int64_t round_up(int64_t value, int64_t multiple) {
  return ceil_div(value, multiple) * multiple;
}

}  // namespace ingot
