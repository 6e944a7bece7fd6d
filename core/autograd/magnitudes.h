#pragma once

// What calibration counts in a batch of activations.

#include <algorithm>
#include <bit>
#include <cstdint>
#include <span>

namespace ingot {

// A bin is a run of f32 bit patterns. They cover 2^-20 to 2^20, and the end ones take the rest.
struct MagnitudeBins {
  static constexpr int kShift = 18;
  static constexpr int kPerOctave = 1 << (23 - kShift);
  static constexpr int kCount = 40 * kPerOctave;
  static constexpr int kFirst = (127 - 20) * kPerOctave;

  static constexpr int of(float magnitude) {
    return std::clamp((std::bit_cast<int32_t>(magnitude) >> kShift) - kFirst, 0, kCount - 1);
  }
  static constexpr float lower_edge(int64_t bin) {
    return std::bit_cast<float>(static_cast<int32_t>((bin + kFirst) << kShift));
  }
};

// Totals for each channel, which a batch is added to.
struct MagnitudeCounts {
  std::span<float> largest;
  std::span<double> sums;
  std::span<int64_t> histograms;  // [1 or channels, MagnitudeBins::kCount]
};

}  // namespace ingot
