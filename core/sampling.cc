#include "core/sampling.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "core/error.h"

namespace ingot {
namespace {

struct Candidate {
  float weight;
  int32_t token;
};
using Candidates = std::vector<Candidate>;

constexpr auto kLikelier = [](Candidate a, Candidate b) {
  return a.weight > b.weight || (a.weight == b.weight && a.token < b.token);
};

double total_weight(const Candidates& candidates) {
  double total = 0;
  for (const Candidate& candidate : candidates) total += candidate.weight;
  return total;
}

void keep_likeliest(Candidates& candidates, int64_t count) {
  if (count >= std::ssize(candidates)) return;
  std::ranges::partial_sort(candidates, candidates.begin() + count, kLikelier);
  candidates.resize(count);
}

void keep_nucleus(Candidates& candidates, float top_p) {
  const double total = total_weight(candidates);
  // Tokens this unlikely cannot together fill what lies outside the nucleus, so it holds none.
  const double floor = total * (1 - top_p) / static_cast<double>(candidates.size());
  std::erase_if(candidates, [&](Candidate c) { return c.weight < floor && c.weight < 1; });
  std::ranges::sort(candidates, kLikelier);
  size_t kept = 0;
  for (double sum = 0; kept < candidates.size() && sum < top_p * total; ++kept) {
    sum += candidates[kept].weight;
  }
  candidates.resize(kept);
}

}  // namespace

void Sampling::check() const {
  require(std::isfinite(temperature) && temperature >= 0,
          "the temperature must be 0 or more, not {}", temperature);
  require(top_k >= 0, "top_k must be 0 or more, not {}", top_k);
  require(top_p > 0 && top_p <= 1, "top_p must be above 0 and at most 1, not {}", top_p);
}

void fail_on_logits() {
  fail(ErrorCode::kNumeric, "the model's logits are not finite; its weights may be damaged");
}

int32_t choose_token(std::span<const float> logits, const Sampling& sampling, double draw) {
  require(!logits.empty(), "there are no logits to sample from");
  const auto best = std::ranges::max_element(logits);
  if (!std::isfinite(*best) || std::ranges::any_of(logits, [](float x) { return std::isnan(x); })) {
    fail_on_logits();
  }
  if (sampling.temperature == 0) return static_cast<int32_t>(best - logits.begin());

  thread_local Candidates candidates;
  candidates.resize(logits.size());
  for (int32_t token = 0; token < std::ssize(logits); ++token) {
    candidates[token] = {std::exp((logits[token] - *best) / sampling.temperature), token};
  }
  if (sampling.top_k > 0) keep_likeliest(candidates, sampling.top_k);
  if (sampling.top_p < 1) keep_nucleus(candidates, sampling.top_p);
  double left = draw * total_weight(candidates);
  for (const Candidate& candidate : candidates) {
    left -= candidate.weight;
    if (left < 0) return candidate.token;
  }
  return static_cast<int32_t>(best - logits.begin());
}

}  // namespace ingot
