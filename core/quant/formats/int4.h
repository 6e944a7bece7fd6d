#pragma once

#include "core/quant/formats/traits.h"

namespace ingot::formats {

struct Int4 : Integer<4> {
  static constexpr const char* kName = "int4";
  static constexpr int kFormatVersion = 1;
  static constexpr const char* kStoredName = kName;
};

}  // namespace ingot::formats
