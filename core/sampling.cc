#include "core/sampling.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <vector>

#include "core/arithmetic.h"
#include "core/error.h"
#include "core/per_thread.h"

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

// The largest of them, or NaN if there is one. Bit patterns in this order compare as the floats do,
// and their maxima vectorize.
INGOT_VECTORIZED float largest_of(std::span<const float> logits) {
  const auto ordered = [](int32_t bits) { return bits ^ ((bits >> 31) & INT32_MAX); };
  int32_t largest = INT32_MIN;
  int32_t magnitude = 0;
  for (const float logit : logits) {
    largest = std::max(largest, ordered(std::bit_cast<int32_t>(logit)));
    magnitude = std::max(magnitude, std::bit_cast<int32_t>(logit) & INT32_MAX);
  }
  return std::isnan(std::bit_cast<float>(magnitude)) ? NAN : std::bit_cast<float>(ordered(largest));
}

// The first token from `token` on whose logit is `bar` or more, or else the number of tokens.
INGOT_VECTORIZED int32_t next_reaching(std::span<const float> logits, int32_t token, float bar) {
  constexpr int32_t kAtOnce = 32;
  for (; token + kAtOnce <= std::ssize(logits); token += kAtOnce) {
    int32_t reaching = 0;
    for (int32_t i = 0; i < kAtOnce; ++i) reaching += logits[token + i] >= bar ? 1 : 0;
    if (reaching > 0) break;
  }
  while (token < std::ssize(logits) && logits[token] < bar) ++token;
  return token;
}

// In order, with their logits as weights. The least of those so far tops a heap, and few beat it.
void find_likeliest(std::span<const float> logits, int32_t count, Candidates& heap) {
  for (int32_t token = 0; token < count; ++token) heap.push_back({logits[token], token});
  std::ranges::make_heap(heap, kLikelier);
  for (int32_t token = count;
       (token = next_reaching(logits, token, heap.front().weight)) < std::ssize(logits); ++token) {
    if (logits[token] == heap.front().weight) continue;
    std::ranges::pop_heap(heap, kLikelier);
    heap.back() = {logits[token], token};
    std::ranges::push_heap(heap, kLikelier);
  }
  std::ranges::sort_heap(heap, kLikelier);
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

// In nats. No weight is 0.
double entropy_of(const Candidates& candidates) {
  const double total = total_weight(candidates);
  double entropy = 0;
  for (const Candidate& c : candidates) entropy -= c.weight / total * std::log(c.weight / total);
  return entropy;
}

void keep_typical(Candidates& candidates, float typical_p) {
  const double total = total_weight(candidates);
  const double typical_log_weight = std::log(total) - entropy_of(candidates);
  const auto distance = [&](Candidate c) {
    return static_cast<float>(std::abs(std::log(c.weight) - typical_log_weight));
  };
  // Each stands for the candidate of that index, and the nearest is the likeliest.
  Candidates nearest;
  for (const Candidate& c : candidates)
    nearest.push_back({-distance(c), static_cast<int32_t>(nearest.size())});
  std::ranges::sort(nearest, kLikelier);
  float furthest = 0;
  double sum = 0;
  for (size_t i = 0; i < nearest.size() && sum < typical_p * total; ++i) {
    sum += candidates[nearest[i].token].weight;
    furthest = -nearest[i].weight;
  }
  std::erase_if(candidates, [&](Candidate c) { return distance(c) > furthest; });
}

void keep_as_likely_as(Candidates& candidates, double probability) {
  const double floor = std::min<double>(probability * total_weight(candidates),
                                        std::ranges::min(candidates, kLikelier).weight);
  std::erase_if(candidates, [&](Candidate c) { return c.weight < floor; });
}

[[gnu::cold]] void make_late_cuts(Candidates& candidates, const Sampling& sampling) {
  std::erase_if(candidates, [](Candidate c) { return c.weight == 0; });
  if (sampling.typical_p < 1) keep_typical(candidates, sampling.typical_p);
  keep_as_likely_as(candidates, sampling.epsilon_cutoff);
  if (const double eta = sampling.eta_cutoff; eta > 0)
    keep_as_likely_as(candidates, std::min(eta, std::sqrt(eta) / std::exp(entropy_of(candidates))));
}

}  // namespace

Sampling SamplingChanges::applied_to(Sampling own) const {
  // Whoever narrows the choice of tokens wants one to be drawn.
  if (own.temperature == 0 && (top_k || top_p || min_p)) own.temperature = 1;
  own.temperature = temperature.value_or(own.temperature);
  own.top_k = top_k.value_or(own.top_k);
  own.top_p = top_p.value_or(own.top_p);
  own.min_p = min_p.value_or(own.min_p);
  own.repetition_penalty = repetition_penalty.value_or(own.repetition_penalty);
  return own;
}

void Sampling::check() const {
  require(std::isfinite(temperature) && temperature >= 0,
          "the temperature must be 0 or more, not {}", temperature);
  require(top_k >= 0, "top_k must be 0 or more, not {}", top_k);
  require(top_p > 0 && top_p <= 1, "top_p must be above 0 and at most 1, not {}", top_p);
  require(min_p >= 0 && min_p <= 1, "min_p must be from 0 to 1, not {}", min_p);
  require(std::isfinite(repetition_penalty) && repetition_penalty > 0,
          "the repetition penalty must be above 0, not {}", repetition_penalty);
  require(typical_p > 0 && typical_p <= 1, "typical_p must be above 0 and at most 1, not {}",
          typical_p);
  for (const float cutoff : {epsilon_cutoff, eta_cutoff})
    require(cutoff >= 0 && cutoff < 1, "a cutoff must be 0 or more and below 1, not {}", cutoff);
}

void penalize_repeats(std::span<const int32_t> earlier, float penalty, std::span<float> logits) {
  auto& is_done = per_thread<std::vector<bool>>([] {});
  is_done.assign(logits.size(), false);
  for (const int32_t token : earlier) {
    if (is_done[token]) continue;
    is_done[token] = true;
    logits[token] = logits[token] < 0 ? logits[token] * penalty : logits[token] / penalty;
  }
}

void fail_on_logits() {
  fail(ErrorCode::kNumeric, "the model's logits are not finite; its weights may be damaged");
}

int32_t choose_token(std::span<const float> logits, const Sampling& sampling, double draw) {
  require(!logits.empty(), "there are no logits to sample from");
  const float best = largest_of(logits);
  if (!std::isfinite(best)) fail_on_logits();
  if (sampling.temperature == 0) return next_reaching(logits, 0, best);

  auto& candidates = per_thread<Candidates>([] {});
  candidates.clear();
  if (sampling.top_k > 0 && sampling.top_k < std::ssize(logits)) {
    find_likeliest(logits, static_cast<int32_t>(sampling.top_k), candidates);
  } else {
    for (int32_t token = 0; token < std::ssize(logits); ++token)
      candidates.push_back({logits[token], token});
  }
  for (Candidate& candidate : candidates)
    candidate.weight = std::exp((candidate.weight - best) / sampling.temperature);
  if (sampling.top_p < 1) keep_nucleus(candidates, sampling.top_p);
  if (sampling.min_p > 0)
    std::erase_if(candidates, [&](Candidate c) { return c.weight < sampling.min_p; });
  if (sampling.has_late_cuts()) make_late_cuts(candidates, sampling);
  double left = draw * total_weight(candidates);
  for (const Candidate& candidate : candidates) {
    left -= candidate.weight;
    if (left < 0) return candidate.token;
  }
  // Rounding left some of the draw over.
  return std::ranges::min(candidates, kLikelier).token;
}

}  // namespace ingot
