#pragma once

#include "core/quant/formats/traits.h"
#include "core/small_floats.h"

namespace ingot::formats {

// The 4-bit float of NVFP4 and MXFP4, whose bits are the code.
struct E2m1 : Defaults {
  static constexpr const char* kName = "fp4";
  static constexpr int kFormatVersion = 1;
  static constexpr const char* kStoredName = "e2m1";
  static constexpr int kBits = 4;
  static constexpr Layout kLayout = Layout::kNibbles;
  static constexpr float kLargest = ingot::E2m1::kLargest;
  static constexpr float kStep = 1;
  static constexpr int kIntegerFactor = 2;
  static constexpr bool kHoldsActivations = true;
  static constexpr bool kHasGpuKernels = true;

  INGOT_HOST_DEVICE static float value_of(int code) {
    return static_cast<float>(ingot::E2m1::from_bits(code));
  }
  INGOT_HOST_DEVICE static int nearest(float value) { return ingot::E2m1(value).bits; }
};

}  // namespace ingot::formats
