#pragma once

// What a number format states. Each is a struct of constants and static functions, in a file of its
// own, with a row in number_format.h. A code is held in an int8.
//
//   kName        In recipes, as in "int4/32". It never changes.
//   kStoredName  In files. It never changes.
//   kBits        How many bits tell its codes apart.
//   kLayout      How a tile of its codes is packed.
//   kLargest     The largest value, before the scale.
//   kLowest      The lowest, if that is not minus the largest.
//   kStep        A typical gap between its values, or 0 if they are of many sizes. QAT's rate for
//                weights is a share of this.
//
// Unless its codes are the integers themselves, it also has these two:
//
//   value_of(code)  What a code stands for, before the scale.
//   nearest(value)  The code for a value, which may lie outside the range.

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

#include "core/host_device.h"

namespace ingot::formats {

// A tile is 16 rows, as a run of 64-byte lines. A line holds 4 bytes for each of the rows.
enum class Layout : uint8_t {
  // A row's 4 bytes are one 32-bit lane of a dot-product instruction. In line j they hold columns
  // 8j to 8j+3 in their low nibbles, and 8j+4 to 8j+7 in their high ones. An integer is stored
  // plus 8.
  kNibbles,
  // Likewise, with columns 4j to 4j+3 as whole bytes.
  kBytes,
  // Line j holds columns 4j to 4j+3 one after another, each as 16 bytes. It is for codes that no
  // dot-product instruction reads.
  kColumns,
  // Lanes as in kNibbles, for 2, 3, 5 or 6 bits: see pieces.h. An integer is stored minus its
  // lowest code.
  kPieces,
};

constexpr Layout layout_for(int bits) {
  return bits == 4 ? Layout::kNibbles : bits == 8 ? Layout::kBytes : Layout::kPieces;
}

// What a format need not state.
struct Defaults {
  static constexpr bool kIsInteger = false;
  // What its values are multiplied by to give integers that fit a byte, or 0 if nothing does that.
  // Only such a format can multiply int8 activations in integers.
  static constexpr int kIntegerFactor = 0;
  static constexpr bool kHoldsActivations = false;
  static constexpr bool kHasGpuKernels = false;
  // Whether its values are so far from symmetric that a scale of the other sign is worth trying.
  static constexpr bool kIsLopsided = false;
  static constexpr int kFormatVersion = 2;  // The lowest of a file that holds it.
};

// Two's complement. A QuantSpec says how values round to it.
template <int kWidth>
struct Integer : Defaults {
  static constexpr int kBits = kWidth;
  static constexpr Layout kLayout = layout_for(kBits);
  static constexpr float kLargest = (1 << (kBits - 1)) - 1;
  static constexpr float kLowest = -kLargest - 1;
  static constexpr float kStep = 1;
  static constexpr bool kIsInteger = true;
  static constexpr bool kHasGpuKernels = true;
  static constexpr int kIntegerFactor = 1;
};

// Unevenly spaced integers in ascending order, which one byte shuffle looks up. A code is a place
// in the list. The lowest has the largest magnitude, and takes a group's extreme value.
template <int... kLevels>
struct Levels : Defaults {
  static constexpr int kBits = std::countr_zero(sizeof...(kLevels));
  static constexpr Layout kLayout = layout_for(kBits);
  static constexpr float kLargest = std::max({kLevels...});
  static constexpr float kLowest = std::min({kLevels...});
  static constexpr float kStep = (kLargest - kLowest) / (sizeof...(kLevels) - 1);
  static constexpr int kIntegerFactor = 1;
  static constexpr bool kHasGpuKernels = true;

  INGOT_HOST_DEVICE static float value_of(int code) {
#ifdef __CUDA_ARCH__
    // A table would take a GPU's thread out of its registers.
    int index = 0;
    int level = 0;
    ((level = index++ == code ? kLevels : level), ...);
    return static_cast<float>(level);
#else
    static constexpr float kList[] = {kLevels...};
    return kList[code];
#endif
  }

  // Of two that are equally near, the lower; for a NaN, the lowest. It counts the midpoints below
  // the value by their signs, so that a loop over values vectorizes: compilers turn comparisons
  // with ascending constants into branches.
  INGOT_HOST_DEVICE static int nearest(float value) {
    const float raised = value > kLowest ? value : kLowest;
    const float bounded = raised < kLargest ? raised : kLargest;
    float code = 1 << (kBits - 1);
    float below = std::numeric_limits<float>::max();
    ((code -= std::copysign(0.5f, (below + kLevels) / 2 - bounded), below = kLevels), ...);
    return static_cast<int>(code);
  }
};

// Sixteen values, which `Format::kValues` lists in ascending order from -1 to 1. A code is a place
// in that list. The CPU's kernels need no more than that.
template <class Format>
struct Listed : Defaults {
  static constexpr int kBits = 4;
  static constexpr Layout kLayout = Layout::kNibbles;
  static constexpr float kLargest = 1;
  static constexpr float kStep = 2.0f / 15;

  static float value_of(int code) { return Format::kValues[code]; }

  // Of two that are equally near, the lower.
  static int nearest(float value) {
    const auto& values = Format::kValues;
    // A binary search without branches, since weights give a predictor nothing to learn.
    int below = 0;
    for (int step = 8; step > 0; step /= 2) below += values[below + step] < value ? step : 0;
    const bool up = below < 15 && values[below + 1] - value < value - values[below];
    return below + (up ? 1 : 0);
  }
};

}  // namespace ingot::formats
