#include "runtime/logprobs.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "core/sampling.h"

namespace ingot::runtime {

Logprobs logprobs_of(std::span<const float> logits, int32_t chosen, int64_t top) {
  const float best = std::ranges::max(logits);
  double total = 0;
  for (const float logit : logits) total += std::exp(logit - best);
  const double shift = best + std::log(total);
  const auto of = [&](int32_t token) {
    const auto logprob = static_cast<float>(logits[token] - shift);
    if (!std::isfinite(logprob)) fail_on_logits();
    return TokenLogprob{token, logprob};
  };
  Logprobs result = {of(chosen)};
  std::vector<int32_t> likeliest(std::min(top, std::ssize(logits)));
  std::ranges::partial_sort_copy(
      std::views::iota(0, static_cast<int32_t>(logits.size())), likeliest,
      [&](int32_t a, int32_t b) { return logits[a] != logits[b] ? logits[a] > logits[b] : a < b; });
  for (const int32_t token : likeliest) result.top.push_back(of(token));
  return result;
}

}  // namespace ingot::runtime
