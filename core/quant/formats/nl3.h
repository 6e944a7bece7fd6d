#pragma once

#include "core/quant/formats/traits.h"

namespace ingot::formats {

// Lloyd's levels for groups of 32 weights, within a span of 31. They have 13% less squared error
// than int3's.
struct Nl3 : Levels<-16, -10, -6, -3, 0, 3, 7, 12> {
  static constexpr const char* kName = "nl3";
  static constexpr const char* kStoredName = kName;
};

}  // namespace ingot::formats
