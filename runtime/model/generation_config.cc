#include "runtime/model/generation_config.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/io/file.h"
#include "core/io/json_file.h"
#include "core/io/json_integer.h"
#include "runtime/model/config.h"
#include "runtime/model/token_rules.h"

namespace ingot::runtime {
namespace {

// A field of GenerationConfig that changes the tokens, and that Sampling does not hold. It has no
// effect if it is null, false, an empty list or the number `idle`.
struct Rule {
  const char* name;
  double idle = NAN;
};

// Of the fields that are not here, the caller decides those on length and time. The others only
// tune one of these, or concern speed or what else is returned.
constexpr auto kRules = std::to_array<Rule>({
    {"bad_words_ids"},
    {"begin_suppress_tokens"},
    {"constraints"},
    {"dola_layers"},
    {"encoder_no_repeat_ngram_size", 0},
    {"encoder_repetition_penalty", 1},
    {"exponential_decay_length_penalty"},
    {"force_words_ids"},
    {"forced_bos_token_id"},
    {"forced_eos_token_id"},
    {"guidance_scale", 1},
    {"min_length", 0},
    {"min_new_tokens", 0},
    {"no_repeat_ngram_size", 0},
    {"num_beams", 1},
    {"penalty_alpha", 0},
    {"sequence_bias"},
    {"stop_strings"},
    {"suppress_tokens"},
    {"token_healing"},
    {"top_h"},
    {"watermarking_config"},
});

std::string rules_of(const Json& json, bool samples) {
  const Config config(json);
  Json rules = Json::object();
  for (const auto& [name, idle] : kRules) {
    if (!config.has(name)) continue;
    const Json& value = json[name];
    const bool is_idle = value.is_number()    ? value.get<double>() == idle
                         : value.is_boolean() ? !value.get<bool>()
                                              : value.empty();
    if (!is_idle) rules[name] = value;
  }
  if (config.has("min_new_tokens")) rules.erase("min_length");
  if (samples || config.integer("top_k", 50) <= 1) rules.erase("penalty_alpha");
  if (!samples) rules.erase("top_h");
  return rules.empty() ? "" : rules.dump();
}

Sampling sampling_in(const Config& config) {
  Sampling sampling = {.repetition_penalty = config.value("repetition_penalty", 1.0f)};
  if (!config.value("do_sample", false)) return sampling;
  sampling.temperature = config.value("temperature", 1.0f);
  // vLLM writes -1 for no limit.
  const int64_t top_k = config.integer("top_k", 50);
  sampling.top_k = top_k == -1 ? 0 : top_k;
  sampling.top_p = std::min(config.value("top_p", 1.0f), 1.0f);
  if (sampling.top_p == 0) {  // It keeps only the likeliest token.
    sampling.top_p = 1;
    sampling.top_k = 1;
  }
  sampling.min_p = config.value("min_p", 0.0f);
  sampling.typical_p = std::min(config.value("typical_p", 1.0f), 1.0f);
  const auto cutoff = [&](const char* key) {
    const float value = config.value(key, 0.0f);
    return value > 0 && value < 1 ? value : 0;
  };
  sampling.epsilon_cutoff = cutoff("epsilon_cutoff");
  sampling.eta_cutoff = cutoff("eta_cutoff");
  return sampling;
}

}  // namespace

void read_generation(const Json& json, GenerationDefaults& defaults) {
  const Config config(json);
  const auto id_of = [](const char* key, const Json& id) {
    return reading_json(key, [&] { return integer_as<int32_t>(id); });
  };
  if (const char* key = "eos_token_id"; config.has(key)) {
    defaults.stop_tokens.clear();
    // One id, or a list: iterating a JSON number yields that number.
    for (const Json& id : json[key]) defaults.stop_tokens.push_back(id_of(key, id));
  }
  if (const char* key = "bos_token_id"; config.has(key))
    defaults.start_token = id_of(key, json[key]);
  defaults.sampling = sampling_in(config);
  defaults.sampling.check();
  defaults.rules_json = rules_of(json, config.value("do_sample", false));
  const TokenRules checked(defaults);
}

bool read_generation_config(const std::filesystem::path& folder, GenerationDefaults& defaults) {
  const std::filesystem::path path = folder / "generation_config.json";
  if (!is_present(path)) return false;
  read_json_file(path, [&](const Json& json) { read_generation(json, defaults); });
  return true;
}

}  // namespace ingot::runtime
