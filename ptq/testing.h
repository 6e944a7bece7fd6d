#pragma once

#include <string>

#include "core/random.h"
#include "core/testing.h"
#include "ptq/calibration_data.h"
#include "ptq/recipe.h"

namespace ingot::testing {

inline ptq::Recipe recipe_of(const std::string& text) {
  const auto path = std::filesystem::path(::testing::TempDir()) / "recipe";
  write_file(path, text);
  return ptq::read_recipe(path);
}

// Tokens of the tiny models, without their stop token.
inline ptq::Windows random_windows(int64_t count, int64_t length, uint64_t seed) {
  Random random(seed);
  ptq::Windows windows(count, std::vector<int32_t>(length));
  for (auto& window : windows) {
    for (int32_t& token : window) token = static_cast<int32_t>(1 + random.below(299));
  }
  return windows;
}

}  // namespace ingot::testing
