#pragma once

// Floating-point formats of 8 and 4 bits. Encoding saturates, and rounds ties to even. The code has
// no branches or tables, so loops over it vectorize.

#include <bit>
#include <cmath>
#include <cstdint>

#include "core/host_device.h"

namespace ingot {

// A sign, an exponent and kMantissa bits, with subnormals. kLowest is the least normal exponent.
template <int kBits, int kMantissa, int kLowest, int kLargestValue>
struct SmallFloat {
  static constexpr float kLargest = kLargestValue;
  uint8_t bits;

  SmallFloat() = default;
  // NaN saturates too: whoever must keep one does so in the scale.
  INGOT_HOST_DEVICE explicit SmallFloat(float value) {
    const float size = std::abs(value) < kLargest ? std::abs(value) : kLargest;
    const float binade = std::bit_cast<float>(std::bit_cast<uint32_t>(size) & 0x7F800000);
    // Adding this leaves f32 exactly the format's precision, so the addition rounds.
    const float shifter = (binade > kNormal ? binade : kNormal) * (1 << kShift);
    const float rounded = (size + shifter) - shifter;
    const auto subnormal = static_cast<int32_t>(rounded * ((1 << kMantissa) / kNormal));
    const int32_t normal = (std::bit_cast<int32_t>(rounded) >> kShift) - kRebias;
    const uint32_t sign = std::bit_cast<uint32_t>(value) >> 31 << (kBits - 1);
    bits = static_cast<uint8_t>(sign | (rounded < kNormal ? subnormal : normal));
  }

  INGOT_HOST_DEVICE static SmallFloat from_bits(int bits) {
    return std::bit_cast<SmallFloat>(static_cast<uint8_t>(bits));
  }

  INGOT_HOST_DEVICE explicit operator float() const {
    const int32_t code = bits & ((1 << (kBits - 1)) - 1);
    const float normal = std::bit_cast<float>((code + kRebias) << kShift);
    const float subnormal = static_cast<float>(code) * (kNormal / (1 << kMantissa));
    const float size = code < (1 << kMantissa) ? subnormal : normal > kLargest ? NAN : normal;
    return std::bit_cast<float>(std::bit_cast<uint32_t>(size) | uint32_t{bits} >> (kBits - 1)
                                                                                      << 31);
  }

 private:
  static constexpr int kShift = 23 - kMantissa;
  static constexpr int32_t kRebias = (126 + kLowest) << kMantissa;
  static constexpr float kNormal = 1.0f / (1 << -kLowest);
};

// The "fn" kind: no infinity, and NaN in 0x7F and 0xFF.
using E4m3 = SmallFloat<8, 3, -6, 448>;
// In the low four bits: 0, 0.5, 1, 1.5, 2, 3, 4 and 6, and their negatives.
using E2m1 = SmallFloat<4, 1, 0, 6>;

// A power of two: the exponent field of an f32. So 0 stands for zero, and not for 2^-127.
struct E8m0 {
  uint8_t bits;

  E8m0() = default;
  INGOT_HOST_DEVICE explicit E8m0(float value)
      : bits(static_cast<uint8_t>(std::bit_cast<uint32_t>(value) >> 23)) {}
  INGOT_HOST_DEVICE explicit operator float() const {
    return std::bit_cast<float>(uint32_t{bits} << 23);
  }
};

}  // namespace ingot
