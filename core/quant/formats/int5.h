#pragma once

#include "core/quant/formats/traits.h"

namespace ingot::formats {

struct Int5 : Integer<5> {
  static constexpr const char* kName = "int5";
  static constexpr const char* kStoredName = kName;
};

}  // namespace ingot::formats
