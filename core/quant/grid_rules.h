#pragma once

// How a grid follows from a group's values, and a code from a value. The loops of quantizer.cc and
// the GPU's kernels both run this arithmetic, which is why they agree on every code.

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "core/host_device.h"
#include "core/quant/quantizer.h"

#ifdef __CUDACC__
#include <cuda_fp16.h>
#endif

namespace ingot::grid_rules {

// Written so that NaN becomes `low`, which makes the conversion to an integer defined.
INGOT_HOST_DEVICE inline float clamp(float value, float low, float high) {
  const float raised = value > low ? value : low;
  return raised < high ? raised : high;
}

// For magnitudes under 2^22: the sum has no fraction bits, so the addition itself rounds.
INGOT_HOST_DEVICE inline float round_half_even(float value) {
  return (value + 0x1.8p23f) - 0x1.8p23f;
}

// NVFP4's scale for a block: an E4M3 multiple of the tensor's.
INGOT_HOST_DEVICE inline float block_scale(const QuantSpec& spec, float magnitude) {
  if (!std::isfinite(magnitude)) return magnitude;
  const float wanted =
      magnitude == 0 ? 1 : magnitude / (largest_value(spec.format) * spec.tensor_scale);
  return static_cast<float>(E4m3(std::max(wanted, 0x1p-9f))) * spec.tensor_scale;
}

INGOT_HOST_DEVICE inline Grid fit(const QuantSpec& spec, const Range& range) {
  const float low = facts_of(spec.format).lowest;
  const float high = largest_value(spec.format);
  const float magnitude = std::abs(range.extreme);
  const auto floored = [&](float scale) { return std::max(scale, spec.smallest_scale); };
  switch (spec.rule) {
    case ScaleRule::kSignedExtreme:
      return {range.extreme / low};
    case ScaleRule::kAbsMax:
      if (spec.scale_type == DType::kE4m3) return {block_scale(spec, magnitude)};
      return {floored(magnitude / high)};
    case ScaleRule::kHalfRange:
      return {floored(magnitude / ((high - low) / 2))};
    case ScaleRule::kPowerOfTwo:
      return {static_cast<float>(E8m0(magnitude / 4))};
    case ScaleRule::kAffine: {
      // The offsets of a super-group have one sign.
      const float lowest = spec.scale_bits != 0 && range.lowest > 0 ? 0 : range.lowest;
      return {floored((range.highest - lowest) / (high - low)), lowest_code(spec.format), lowest};
    }
    case ScaleRule::kMinMax:
    case ScaleRule::kOffset:
    case ScaleRule::kFromMinimum:
      break;
  }
  const float scale = floored((range.highest - range.lowest) / (high - low));
  if (spec.has_offset()) return {.scale = scale, .offset = range.lowest - low * scale};
  return {scale,
          static_cast<int32_t>(clamp(low - round_half_even(range.lowest / scale), low, high))};
}

INGOT_HOST_DEVICE inline float nearest_f16(float value) {
#ifdef __CUDACC__
  return __half2float(__float2half_rn(value));
#else
  return static_cast<F16>(value);
#endif
}

INGOT_HOST_DEVICE inline Grid stored(const QuantSpec& spec, Grid grid) {
  if (spec.scale_type != DType::kF16 || spec.scale_bits != 0) return grid;
  grid.scale = nearest_f16(grid.scale);
  if (spec.is_affine()) grid.offset = nearest_f16(grid.offset);
  return grid;
}

// The integer that a scale or an offset of two levels stores.
INGOT_HOST_DEVICE inline float multiple_of(float unit, float value) {
  return unit == 0 ? 0 : round_half_even(value / unit);
}

// With its float scale multiplied by a learned factor.
INGOT_HOST_DEVICE inline Grid rescaled(const QuantSpec& spec, Grid grid, float factor) {
  if (spec.scale_bits == 0) {
    grid.scale *= factor;
    return stored(spec, grid);
  }
  const float multiple = multiple_of(grid.scale_unit, grid.scale);
  grid.scale_unit = nearest_f16(grid.scale_unit * factor);
  grid.scale = multiple * grid.scale_unit;
  return grid;
}

// `to_code` rounds a value that is measured in steps of the scale, from `origin`.
template <class ToCode>
INGOT_HOST_DEVICE inline void encode_with(const QuantSpec& spec, float scale, float origin,
                                          const float* __restrict values, int64_t count,
                                          int8_t* __restrict codes, const ToCode& to_code) {
  if (spec.divides && scale != 0) {
    for (int64_t i = 0; i < count; ++i)
      codes[i] = static_cast<int8_t>(to_code((values[i] - origin) / scale));
  } else {
    const float inverse = scale == 0 ? 0 : 1 / scale;
    for (int64_t i = 0; i < count; ++i)
      codes[i] = static_cast<int8_t>(to_code((values[i] - origin) * inverse));
  }
}

// Calls body(traits) for a format whose codes are not integers. A GPU's kernels leave out those
// that it refuses.
template <class Body>
INGOT_HOST_DEVICE inline void with_levels(NumberFormat format, const Body& body) {
#ifdef __CUDACC__
  constexpr bool kIsGpu = true;
#else
  constexpr bool kIsGpu = false;
#endif
  with_format(format, [&]<class Format>(Format traits) {
    if constexpr (!Format::kIsInteger && (Format::kHasGpuKernels || !kIsGpu)) body(traits);
  });
}

// With an offset, steps count up from the value of the lowest code.
INGOT_HOST_DEVICE inline float origin_of(const QuantSpec& spec, const Grid& grid) {
  if (spec.is_affine()) return grid.offset;
  return spec.has_offset() ? grid.offset + static_cast<float>(lowest_code(spec.format)) * grid.scale
                           : 0;
}

INGOT_HOST_DEVICE inline void encode(const QuantSpec& spec, Grid grid, float origin,
                                     const float* values, int64_t count, int8_t* codes) {
  const int32_t zero = spec.has_offset() ? lowest_code(spec.format) : grid.zero_point;
  const auto run = [&](const auto& to_code) {
    encode_with(spec, grid.scale, origin, values, count, codes, to_code);
  };
  if (!is_integer(spec.format)) {
    return with_levels(spec.format, [&]<class Format>(Format) {
      run([](float steps) { return Format::nearest(steps); });
    });
  }
  const int32_t lowest = lowest_code(spec.format);
  const auto low = static_cast<float>(lowest - zero);
  const auto least = static_cast<float>(spec.lowest_written_code() - zero);
  const auto high = static_cast<float>(highest_code(spec.format) - zero);
  switch (spec.rounding) {
    case Rounding::kHalfEven:
      return run([=](float steps) {
        return static_cast<int32_t>(round_half_even(clamp(steps, least, high))) + zero;
      });
    case Rounding::kHalfUp:
      return run([=](float steps) {
        return static_cast<int32_t>(clamp(steps, least, high) + (0.5f - low)) + lowest;
      });
    case Rounding::kHalfAway:
      // A full half would carry the largest value under a tie across it.
      return run([=](float steps) {
        return static_cast<int32_t>(clamp(steps, least, high) +
                                    std::copysign(0x1.fffffep-2f, steps)) +
               zero;
      });
  }
}

INGOT_HOST_DEVICE inline void decode(const QuantSpec& spec, const Grid grid,
                                     const int8_t* __restrict codes, int64_t count,
                                     float* __restrict values) {
  const auto run = [&](const auto& to_value) {
    for (int64_t i = 0; i < count; ++i) values[i] = to_value(codes[i]);
  };
  if (!is_integer(spec.format)) {
    with_levels(spec.format, [&]<class Format>(Format) {
      run([=](int code) { return Format::value_of(code) * grid.scale; });
    });
  } else if (const float outer = spec.tensor_scale; spec.then_e4m3 && outer > 0) {
    const float inner = grid.scale / outer;
    run([=](int code) {
      return static_cast<float>(E4m3(static_cast<float>(code) * inner)) * outer;
    });
  } else {
    run([=](int code) {
      return static_cast<float>(code - grid.zero_point) * grid.scale + grid.offset;
    });
  }
}

// Rounds some or all of a group's values, given the whole group's range. Returns the stored grid.
// A grid for the whole tensor ignores the range.
INGOT_HOST_DEVICE inline Grid quantize(const QuantSpec& spec, const Range& range,
                                       const float* values, int64_t count, int8_t* codes) {
  const bool fixed = spec.group_rows == kAllRows;
  const Grid grid = fixed ? Grid{spec.tensor_scale} : fit(spec, range);
  encode(spec, grid, spec.rule == ScaleRule::kFromMinimum ? range.lowest : origin_of(spec, grid),
         values, count, codes);
  return fixed ? grid : stored(spec, grid);
}

}  // namespace ingot::grid_rules
