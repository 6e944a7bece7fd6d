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
