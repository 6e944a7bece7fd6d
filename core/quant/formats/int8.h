#pragma once

#include "core/quant/formats/traits.h"

namespace ingot::formats {

struct Int8 : Integer<8> {
  static constexpr const char* kName = "int8";
  static constexpr int kFormatVersion = 1;
  static constexpr const char* kStoredName = kName;
  static constexpr bool kHoldsActivations = true;
};

}  // namespace ingot::formats
