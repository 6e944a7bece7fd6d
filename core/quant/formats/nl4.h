#pragma once

#include "core/quant/formats/traits.h"

namespace ingot::formats {

// Lloyd's levels for groups of 32 weights. They have 19% less squared error than int4's. Their span
// is under 64, so that a processor without VNNI can add four products in 16 bits.
struct Nl4 : Levels<-34, -28, -21, -16, -12, -9, -6, -3, 0, 3, 6, 9, 13, 17, 21, 27> {
  static constexpr const char* kName = "nl4";
  static constexpr const char* kStoredName = kName;
};

}  // namespace ingot::formats
