#pragma once

#include "core/quant/formats/traits.h"

namespace ingot::formats {

struct Int2 : Integer<2> {
  static constexpr const char* kName = "int2";
  static constexpr const char* kStoredName = kName;
};

}  // namespace ingot::formats
