#pragma once

#include <cstdint>
#include <optional>
#include <span>

namespace ingot {

// As in transformers, the penalty applies first, and the others in this order.
struct Sampling {
  float temperature = 0;  // 0 takes the likeliest token, and the first of several.
  int64_t top_k = 0;      // Keeps the k likeliest tokens. 0 keeps all.
  float top_p = 1;        // Keeps the fewest tokens that together are this likely.
  float min_p = 0;  // Keeps those with at least this share of the likeliest one's probability.
  float repetition_penalty = 1;  // For penalize_repeats(), which needs the conversation.
  // Keeps the tokens whose surprise is nearest the entropy, until together they are this likely.
  float typical_p = 1;
  float epsilon_cutoff = 0;  // Keeps those that are at least this likely, or else the likeliest.
  float eta_cutoff = 0;      // As epsilon_cutoff, at min(eta, sqrt(eta) * exp(-entropy)).

  void check() const;
  bool has_late_cuts() const { return typical_p < 1 || epsilon_cutoff > 0 || eta_cutoff > 0; }
};

// What a caller asks for in place of a model's own sampling.
struct SamplingChanges {
  std::optional<float> temperature;
  std::optional<int64_t> top_k;
  std::optional<float> top_p;
  std::optional<float> min_p;
  std::optional<float> repetition_penalty;

  Sampling applied_to(Sampling own) const;
};

// Divides the logit of each token that occurs in `earlier` by the penalty, once, or multiplies it
// if it is negative.
void penalize_repeats(std::span<const int32_t> earlier, float penalty, std::span<float> logits);

// The token that `draw`, from [0, 1), selects. Fails with kNumeric if the logits hold a NaN.
int32_t choose_token(std::span<const float> logits, const Sampling& sampling, double draw);

[[noreturn]] void fail_on_logits();

}  // namespace ingot
