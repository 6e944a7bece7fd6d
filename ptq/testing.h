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

// Rules that give a tiny Llama's layers every layout of codes and every kind of scale.
inline constexpr const char* kManyGrids = R"(
  rules { layers: '*' weights: 'int6/32/s8' }
  rules { layers: '*.0.self_attn.q_proj' weights: 'nl2/32/s8' }
  rules { layers: '*.0.self_attn.k_proj' weights: 'q2_k' }
  rules { layers: '*.0.self_attn.v_proj' weights: 'q5_1' }
  rules { layers: '*.0.self_attn.o_proj' weights: 'q3_k' }
  rules { layers: '*.0.mlp.up_proj' weights: 'nl3/64/s8' }
  rules { layers: '*.0.mlp.gate_proj' weights: 'iq4_nl' }
  rules { layers: '*.0.mlp.down_proj' weights: 'q4_k' }
  rules { layers: '*.1.self_attn.q_proj' weights: 'int8/64/min' }
  rules { layers: '*.1.self_attn.o_proj' weights: 'nl4/32/s8' inputs: 'none' }
  rules { layers: '*.1.mlp.down_proj' weights: 'int5/row' inputs: 'int8/row/asym' })";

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
