#pragma once

#include "core/quant/formats/traits.h"

namespace ingot::formats {

// The levels of GGUF's IQ4_NL and IQ4_XS.
struct Iq4 : Levels<-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113> {
  static constexpr const char* kName = "iq4";
  static constexpr const char* kStoredName = kName;
  static constexpr bool kIsLopsided = true;
};

}  // namespace ingot::formats
