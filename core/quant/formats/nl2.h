#pragma once

#include "core/quant/formats/traits.h"

namespace ingot::formats {

// Lloyd's levels for groups of 32 weights. They have 12% less squared error than int2's.
struct Nl2 : Levels<-9, -3, 1, 6> {
  static constexpr const char* kName = "nl2";
  static constexpr const char* kStoredName = kName;
  static constexpr bool kIsLopsided = true;
};

}  // namespace ingot::formats
