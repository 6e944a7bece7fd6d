#pragma once

// The grids that presets are made of, each with the arithmetic of the library that defined it.

#include <limits>

#include "core/quant/scheme.h"

namespace ingot::grids {

using enum NumberFormat;
using enum ScaleRule;
using Limits = std::numeric_limits<float>;

// llama.cpp's Q4_0 and Q8_0, and the activations that it multiplies them by.
inline constexpr QuantSpec kQ4 = {kInt4, 32, kSignedExtreme, Rounding::kHalfUp, DType::kF16};
inline constexpr QuantSpec kQ8 = {kInt8, 32, kAbsMax, Rounding::kHalfAway, DType::kF16};
inline constexpr QuantSpec kBlockInt8 = {kInt8, 32, kAbsMax};

// llama.cpp's other types. Those of two levels have super-groups of 256.
constexpr QuantSpec signed_blocks(NumberFormat format) {
  return {format, 32, kSignedExtreme, Rounding::kHalfUp, DType::kF16};
}
constexpr QuantSpec affine_blocks(NumberFormat format) {
  return {format, 32, kAffine, Rounding::kHalfUp, DType::kF16};
}
constexpr QuantSpec in_two_levels(QuantSpec grid, int group_size, int scale_bits, int super_size) {
  grid.group_size = group_size;
  grid.scale_bits = scale_bits;
  grid.super_size = super_size;
  return grid;
}
inline constexpr QuantSpec kQ4Min = affine_blocks(kInt4);  // Q4_1
inline constexpr QuantSpec kQ5 = signed_blocks(kInt5);     // Q5_0
inline constexpr QuantSpec kQ5Min = affine_blocks(kInt5);  // Q5_1
inline constexpr QuantSpec kIq4Nl = signed_blocks(kIq4);
inline constexpr QuantSpec kIq4Xs = in_two_levels(kIq4Nl, 32, 6, 256);
inline constexpr QuantSpec kQ2K = in_two_levels(affine_blocks(kInt2), 16, 4, 256);
inline constexpr QuantSpec kQ3K = in_two_levels(signed_blocks(kInt3), 16, 6, 256);
inline constexpr QuantSpec kQ4K = in_two_levels(kQ4Min, 32, 6, 256);
inline constexpr QuantSpec kQ5K = in_two_levels(kQ5Min, 32, 6, 256);
inline constexpr QuantSpec kQ6K = in_two_levels(signed_blocks(kInt6), 16, 8, 256);

// Ingot's own, for any width: a byte for each group, and an f16 for each row.
constexpr QuantSpec byte_scaled(NumberFormat format, int group_size = 32) {
  return in_two_levels(signed_blocks(format), group_size, 8, kPerRow);
}

// torchao.
inline constexpr QuantSpec kTorchaoInt4 = {
    .format = kInt4, .group_size = 32, .rule = kHalfRange, .smallest_scale = Limits::min()};
inline constexpr QuantSpec kTorchaoInt8 = {
    .group_size = kPerRow, .rule = kHalfRange, .smallest_scale = Limits::epsilon()};
inline constexpr QuantSpec kAsymmetricInt8 = {
    .group_size = kPerRow, .rule = kMinMax, .smallest_scale = Limits::epsilon()};
inline constexpr QuantSpec kAsymmetricInt4 = {.format = kInt4,
                                              .group_size = 128,
                                              .rule = kOffset,
                                              .divides = true,
                                              .smallest_scale = Limits::min()};
inline constexpr QuantSpec kMxfp4 = {
    .format = kE2m1, .rule = kPowerOfTwo, .scale_type = DType::kE8m0};

// ModelOpt and quanto.
constexpr QuantSpec symmetric(NumberFormat format, int group_size, int group_rows = 1) {
  return {.format = format, .group_size = group_size, .group_rows = group_rows, .divides = true};
}
constexpr QuantSpec per_tensor(NumberFormat format) { return symmetric(format, kPerRow, kAllRows); }
inline constexpr QuantSpec kQuantoInt4 = {
    .format = kInt4, .group_size = 128, .rule = kFromMinimum, .divides = true};
inline constexpr QuantSpec kInt4ThenFp8 = {
    .format = kInt4, .group_size = 128, .divides = true, .then_e4m3 = true};
inline constexpr QuantSpec kNvfp4 = {
    .format = kE2m1, .group_size = 16, .scale_type = DType::kE4m3, .divides = true};

}  // namespace ingot::grids
