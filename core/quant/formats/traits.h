#pragma once

// What a number format states. Each is a struct of constants and static functions, in a file of its
// own, with a row in number_format.h. A code is held in an int8.
//
//   kName        In recipes, as in "int4/32". It never changes.
//   kStoredName  In files. It never changes.
//   kBits        How many bits tell its codes apart.
//   kLayout      How a tile of its codes is packed.
//   kLargest     The largest value, before the scale.
//   kStep        A typical gap between its values, or 0 if they are of many sizes. QAT's rate for
//                weights is a share of this.
//
// Unless its codes are the integers themselves, it also has these two:
//
//   value_of(code)  What a code stands for, before the scale.
//   nearest(value)  The code for a value, which may lie outside the range.

#include <cstdint>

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
};

// What a format need not state.
struct Defaults {
  static constexpr bool kIsInteger = false;
  // What its values are multiplied by to give integers that fit a byte, or 0 if nothing does that.
  // Only such a format can multiply int8 activations in integers.
  static constexpr int kIntegerFactor = 0;
  static constexpr bool kHoldsActivations = false;
  static constexpr bool kHasGpuKernels = false;
};

// Two's complement. A QuantSpec says how values round to it.
template <int kWidth>
struct Integer : Defaults {
  static constexpr int kBits = kWidth;
  static constexpr Layout kLayout = kBits <= 4 ? Layout::kNibbles : Layout::kBytes;
  static constexpr float kLargest = (1 << (kBits - 1)) - 1;
  static constexpr float kStep = 1;
  static constexpr bool kIsInteger = true;
  static constexpr int kIntegerFactor = 1;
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
