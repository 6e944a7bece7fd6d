#pragma once

#include "core/quant/formats/traits.h"

namespace ingot::formats {

struct Int6 : Integer<6> {
  static constexpr const char* kName = "int6";
  static constexpr const char* kStoredName = kName;
};

}  // namespace ingot::formats
