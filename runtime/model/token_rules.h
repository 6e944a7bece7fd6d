#pragma once

// The settings of a generation_config.json that forbid, favour or stop on tokens. They have the
// names and the meanings that transformers' GenerationConfig gives them.

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "runtime/model/model_data.h"

namespace ingot::runtime {

// The rules for one generation.
class TokenRules {
 public:
  // The caller's stop tokens and stop strings join the model's. A malformed rule is
  // Error(kCorrupt), which names it.
  explicit TokenRules(const GenerationDefaults& defaults, std::span<const int32_t> stop_tokens = {},
                      std::span<const std::string> stop_strings = {});

  bool is_stop(int32_t token) const;
  const std::vector<int32_t>& stop_tokens() const { return stop_tokens_; }
  const std::vector<std::string>& stop_strings() const { return stop_strings_; }

  // If not, apply() does nothing but penalize repeats.
  bool change_logits() const { return change_logits_; }
  // Changes the logits of the token that follows `earlier`, whose last `written` tokens come from
  // this generation. A forbidden token's becomes minus infinity. Fails if all are forbidden.
  void apply(std::span<const int32_t> earlier, int64_t written, float repetition_penalty,
             std::span<float> logits);

 private:
  // Added to the logit of the last of the tokens, where the others have just occurred.
  struct Bias {
    std::vector<int32_t> tokens;
    float amount;
  };

  std::vector<int32_t> stop_tokens_;
  std::vector<std::string> stop_strings_;
  std::vector<Bias> biases_;  // Those of sequence_bias, and infinite ones for bad_words_ids.
  std::vector<int32_t> suppressed_;
  std::vector<int32_t> suppressed_first_;
  int64_t no_repeat_ngram_size_ = 0;
  int64_t min_new_tokens_ = 0;
  int64_t min_length_ = 0;
  bool change_logits_ = false;
  std::vector<int32_t> penalized_;  // Kept so that a token allocates nothing.
};

// Whether TokenRules honours a field of this name.
bool is_supported_rule(std::string_view name);
// Fails with kUnsupported, and names the field, if the model has any other.
void refuse_unsupported_rules(const GenerationDefaults& defaults);

}  // namespace ingot::runtime
