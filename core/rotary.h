#pragma once

// Rotary position embeddings (RoPE): the angles that Backend::rotate turns heads by.

#include <cstdint>
#include <span>
#include <vector>

#include "core/tensor.h"

namespace ingot {

// Stretches a model's context by dividing frequencies by `factor`, at every position. kLinear
// divides them all. The other two count the turns that a frequency makes over the original context:
// it is divided below `slow_turns`, kept above `fast_turns`, and blended in between.
struct RopeScaling {
  enum class Kind : uint8_t { kNone, kLinear, kLlama3, kYarn };

  Kind kind = Kind::kNone;
  float factor = 1;
  int64_t original_positions = 0;
  float slow_turns = 0;        // Llama 3's low_freq_factor, and YaRN's beta_slow.
  float fast_turns = 0;        // Llama 3's high_freq_factor, and YaRN's beta_fast.
  float attention_factor = 1;  // YaRN multiplies the cosines and the sines by it.

  bool operator==(const RopeScaling&) const = default;
  // Fails on a value that no model can have, and names it.
  void check() const;
};

// Radians per position for each of a head's pairs: theta^(-2i / head_size), and then scaled.
std::vector<float> rotary_frequencies(int64_t head_size, float theta,
                                      const RopeScaling& scaling = {});

// The input of Backend::rotate.
Tensor rotary_rotations(std::span<const int32_t> positions, int64_t head_size, float theta,
                        const RopeScaling& scaling = {});

}  // namespace ingot
