#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace ingot::runtime {

inline constexpr int64_t kMostTopLogprobs = 100;

struct TokenLogprob {
  int32_t token;
  float logprob;  // In nats.

  bool operator==(const TokenLogprob&) const = default;
};

// The model's own distribution at one position: before any penalty, constraint or temperature.
struct Logprobs {
  TokenLogprob chosen;
  std::vector<TokenLogprob> top;  // The likeliest first.

  bool operator==(const Logprobs&) const = default;
};

// Fails with kNumeric if a logit is not finite.
Logprobs logprobs_of(std::span<const float> logits, int32_t chosen, int64_t top);

}  // namespace ingot::runtime
