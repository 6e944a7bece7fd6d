#pragma once

// Rotary position embeddings (RoPE): the angles that Backend::rotate turns heads by.

#include <cstdint>
#include <span>
#include <vector>

#include "core/tensor.h"

namespace ingot {

// Stretches a model's context by dividing frequencies by `factor`, at every position. kLinear
// divides them all. kLlama3 and kYarn count the turns that a frequency makes over the original
// context: it is divided below `slow_turns`, kept above `fast_turns`, and blended in between.
//
// kLong lists a divisor for each frequency instead. A sequence that is longer than the original
// context takes the long ones, from its first token on.
struct RopeScaling {
  enum class Kind : uint8_t { kNone, kLinear, kLlama3, kYarn, kLong };

  Kind kind = Kind::kNone;
  float factor = 1;
  int64_t original_positions = 0;
  float slow_turns = 0;        // Llama 3's low_freq_factor, and YaRN's beta_slow.
  float fast_turns = 0;        // Llama 3's high_freq_factor, and YaRN's beta_fast.
  float attention_factor = 1;  // Multiplies the cosines and the sines.
  // They are also multiplied by 1 + growth * ln(1 + floor(position / original_positions)).
  float growth = 0;
  std::vector<float> short_divisors;
  std::vector<float> long_divisors;
  // Unless it is 0, only so many pairs turn, and the slower ones stand still: proportional RoPE.
  int64_t turning_pairs = 0;

  bool operator==(const RopeScaling&) const = default;
  // Fails on a value that no model can have, and names it.
  void check() const;
  // The longest sequence whose rotations are those of any shorter one.
  int64_t longest_short() const { return kind == Kind::kLong ? original_positions : INT64_MAX; }
};

// `size` is how many of a head's values are rotated.

// Radians per position for each pair: theta^(-2i / size), and then scaled.
std::vector<float> rotary_frequencies(int64_t size, float theta, const RopeScaling& scaling = {},
                                      bool is_long = false);

// The input of Backend::rotate. `lengths` has that of each position's sequence, or is empty if all
// are short.
Tensor rotary_rotations(std::span<const int32_t> positions, int64_t size, float theta,
                        const RopeScaling& scaling = {}, std::span<const int32_t> lengths = {});

}  // namespace ingot
