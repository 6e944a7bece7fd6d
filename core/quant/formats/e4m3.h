#pragma once

#include "core/quant/formats/traits.h"
#include "core/small_floats.h"

namespace ingot::formats {

// An 8-bit float, whose bits are the code.
struct E4m3 : Defaults {
  static constexpr const char* kName = "fp8";
  static constexpr int kFormatVersion = 1;
  static constexpr const char* kStoredName = "e4m3";
  static constexpr int kBits = 8;
  static constexpr Layout kLayout = Layout::kColumns;
  static constexpr float kLargest = ingot::E4m3::kLargest;
  static constexpr float kStep = 0;
  static constexpr bool kHoldsActivations = true;
  static constexpr bool kHasGpuKernels = true;

  INGOT_HOST_DEVICE static float value_of(int code) {
    return static_cast<float>(ingot::E4m3::from_bits(code));
  }
  INGOT_HOST_DEVICE static int nearest(float value) { return ingot::E4m3(value).bits; }
};

}  // namespace ingot::formats
