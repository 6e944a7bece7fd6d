#pragma once

#include <cstdint>
#include <span>

namespace ingot {

// The three apply in this order, as in transformers.
struct Sampling {
  float temperature = 0;  // 0 takes the likeliest token, and the first of several.
  int64_t top_k = 0;      // Keeps the k likeliest tokens. 0 keeps all.
  float top_p = 1;        // Keeps the fewest tokens that together are this likely.

  void check() const;
};

// The token that `draw`, from [0, 1), selects. Fails with kNumeric if the logits hold a NaN.
int32_t choose_token(std::span<const float> logits, const Sampling& sampling, double draw);

[[noreturn]] void fail_on_logits();

}  // namespace ingot
