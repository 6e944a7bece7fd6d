#pragma once

#include <string>

#include "core/error.h"

namespace ingot::report {

struct Figure {
  std::string key;  // For programs.
  std::string label;
  double value = 0;
  bool is_share = false;  // People then see a hundred times the value.

  std::string text() const {
    return is_share ? ingot::format("{:.2f}", 100 * value) : ingot::format("{:.5f}", value);
  }
};

}  // namespace ingot::report
