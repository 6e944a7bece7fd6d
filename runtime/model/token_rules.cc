#include "runtime/model/token_rules.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/io/json_integer.h"
#include "runtime/text/stop_strings.h"

namespace ingot::runtime {
namespace {

constexpr float kForbidden = -INFINITY;

const Json::array_t& list_of(const Json& value) { return value.get_ref<const Json::array_t&>(); }

std::vector<int32_t> ids_of(const Json& list) {
  std::vector<int32_t> ids;
  for (const Json& id : list_of(list)) ids.push_back(integer_as<int32_t>(id));
  if (ids.empty()) fail(ErrorCode::kCorrupt, "a list of tokens is empty");
  return ids;
}

}  // namespace

bool is_supported_rule(std::string_view name) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"bad_words_ids", "begin_suppress_tokens", "min_length", "min_new_tokens",
       "no_repeat_ngram_size", "sequence_bias", "stop_strings", "suppress_tokens"});
  return std::ranges::count(kNames, name) > 0;
}

void refuse_unsupported_rules(const GenerationDefaults& defaults) {
  if (defaults.rules_json.empty()) return;
  const Json rules = parse_json_object(defaults.rules_json);
  for (const auto& [name, value] : rules.get_ref<const Json::object_t&>()) {
    if (is_supported_rule(name)) continue;
    fail(ErrorCode::kUnsupported,
         "the model's generation_config.json has {} = {:.80}, which is not supported; to generate "
         "without it, give a temperature, such as 0 for the likeliest tokens",
         name, value.dump());
  }
}

TokenRules::TokenRules(const GenerationDefaults& defaults, std::span<const int32_t> stop_tokens,
                       std::span<const std::string> stop_strings)
    : stop_tokens_(defaults.stop_tokens), stop_strings_(stop_strings.begin(), stop_strings.end()) {
  for (const int32_t token : stop_tokens) stop_tokens_.push_back(token);
  if (defaults.rules_json.empty()) return;
  const Json rules = parse_json_object(defaults.rules_json);
  for (const auto& [name, value] : rules.get_ref<const Json::object_t&>()) {
    reading_json(name, [&] {
      if (name == "stop_strings") {
        // One string, or a list: iterating a JSON string yields that string.
        for (const Json& text : value) stop_strings_.push_back(text.get<std::string>());
        const StopStrings checked(stop_strings_);
        return;
      }
      change_logits_ |= is_supported_rule(name);
      if (name == "suppress_tokens") suppressed_ = ids_of(value);
      if (name == "begin_suppress_tokens") suppressed_first_ = ids_of(value);
      if (name == "no_repeat_ngram_size") no_repeat_ngram_size_ = integer_of(value);
      if (name == "min_new_tokens") min_new_tokens_ = integer_of(value);
      if (name == "min_length") min_length_ = integer_of(value);
      if (name != "sequence_bias" && name != "bad_words_ids") return;
      for (const Json& entry : list_of(value)) {
        const bool is_bias = name == "sequence_bias";
        const Bias bias = {ids_of(is_bias ? entry.at(0) : entry),
                           is_bias ? entry.at(1).get<float>() : kForbidden};
        if (bias.amount == INFINITY) fail(ErrorCode::kCorrupt, "a bias is too large");
        // A stop token by itself is never a bad word.
        if (is_bias || bias.tokens.size() > 1 || !is_stop(bias.tokens[0])) biases_.push_back(bias);
      }
    });
  }
}

bool TokenRules::is_stop(int32_t token) const {
  return std::ranges::count(stop_tokens_, token) > 0;
}

void TokenRules::apply(std::span<const int32_t> earlier, int64_t written, float repetition_penalty,
                       std::span<float> logits) {
  // A sum keeps a NaN, which the sampler then reports.
  const auto add = [&](int32_t token, float amount) {
    if (token >= 0 && token < std::ssize(logits)) logits[token] += amount;
  };
  const auto continue_with = [&](std::span<const int32_t> sequence, float amount) {
    const auto start = sequence.first(sequence.size() - 1);
    if (start.size() <= earlier.size() && std::ranges::equal(start, earlier.last(start.size())))
      add(sequence.back(), amount);
  };
  const auto forbid = [&](std::span<const int32_t> tokens) {
    for (const int32_t token : tokens) add(token, kForbidden);
  };
  for (const Bias& bias : biases_) continue_with(bias.tokens, bias.amount);
  if (repetition_penalty != 1) {
    penalized_.clear();
    // Earlier turns end in a stop token, which should not make this one longer.
    for (const int32_t token : earlier) {
      if (!is_stop(token)) penalized_.push_back(token);
    }
    penalize_repeats(penalized_, repetition_penalty, logits);
  }
  if (!change_logits_) return;
  if (const int64_t size = no_repeat_ngram_size_; size > 0) {
    for (int64_t first = 0; first <= std::ssize(earlier) - size; ++first)
      continue_with(earlier.subspan(first, size), kForbidden);
  }
  if (written < min_new_tokens_ || std::ssize(earlier) < min_length_) forbid(stop_tokens_);
  forbid(suppressed_);
  if (written == 0) forbid(suppressed_first_);
  require(std::ranges::any_of(logits, [](float logit) { return logit != kForbidden; }),
          "after {} tokens, the model's generation_config.json forbids every token", written);
}

}  // namespace ingot::runtime
