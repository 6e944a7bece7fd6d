#pragma once

#include "core/quant/formats/traits.h"

namespace ingot::formats {

struct Int3 : Integer<3> {
  static constexpr const char* kName = "int3";
  static constexpr const char* kStoredName = kName;
};

}  // namespace ingot::formats
