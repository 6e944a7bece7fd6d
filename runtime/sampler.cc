#include "runtime/sampler.h"

#include <algorithm>
#include <cmath>

#include "core/error.h"

namespace ingot::runtime {
namespace {

constexpr auto kLikelier = [](const auto& a, const auto& b) {
  return a.weight > b.weight || (a.weight == b.weight && a.token < b.token);
};

}  // namespace

void Sampling::check() const {
  require(std::isfinite(temperature) && temperature >= 0,
          "the temperature must be 0 or more, not {}", temperature);
  require(top_k >= 0, "top_k must be 0 or more, not {}", top_k);
  require(top_p > 0 && top_p <= 1, "top_p must be above 0 and at most 1, not {}", top_p);
}

Sampler::Sampler(const Sampling& sampling, Random random) : sampling_(sampling), random_(random) {
  sampling.check();
}

int32_t Sampler::sample(std::span<const float> logits) {
  require(!logits.empty(), "there are no logits to sample from");
  const auto best = std::ranges::max_element(logits);
  if (!std::isfinite(*best) || std::ranges::any_of(logits, [](float x) { return std::isnan(x); })) {
    fail(ErrorCode::kNumeric, "the model's logits are not finite; its weights may be damaged");
  }
  if (sampling_.temperature == 0) return static_cast<int32_t>(best - logits.begin());

  candidates_.resize(logits.size());
  for (int32_t token = 0; token < std::ssize(logits); ++token) {
    candidates_[token] = {std::exp((logits[token] - *best) / sampling_.temperature), token};
  }
  if (sampling_.top_k > 0) keep_likeliest(sampling_.top_k);
  if (sampling_.top_p < 1) keep_nucleus();
  double left = random_.uniform() * total_weight();
  for (const Candidate& candidate : candidates_) {
    left -= candidate.weight;
    if (left < 0) return candidate.token;
  }
  return static_cast<int32_t>(best - logits.begin());
}

void Sampler::keep_likeliest(size_t count) {
  if (count >= candidates_.size()) return;
  std::ranges::partial_sort(candidates_, candidates_.begin() + static_cast<int64_t>(count),
                            kLikelier);
  candidates_.resize(count);
}

void Sampler::keep_nucleus() {
  const double total = total_weight();
  // Tokens this unlikely cannot together fill what lies outside the nucleus, so it holds none.
  const double floor = total * (1 - sampling_.top_p) / static_cast<double>(candidates_.size());
  std::erase_if(candidates_, [&](Candidate c) { return c.weight < floor && c.weight < 1; });
  std::ranges::sort(candidates_, kLikelier);
  size_t kept = 0;
  for (double sum = 0; kept < candidates_.size() && sum < sampling_.top_p * total; ++kept) {
    sum += candidates_[kept].weight;
  }
  candidates_.resize(kept);
}

double Sampler::total_weight() const {
  double total = 0;
  for (const Candidate& candidate : candidates_) total += candidate.weight;
  return total;
}

}  // namespace ingot::runtime
