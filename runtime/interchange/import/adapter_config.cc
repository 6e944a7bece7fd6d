#include "runtime/interchange/import/adapter_config.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/io/limits.h"
#include "runtime/interchange/import/naming.h"
#include "runtime/model/config.h"

namespace ingot::importing {
namespace {

using runtime::Config;

constexpr auto kHonoured = std::to_array<std::string_view>(
    {"alpha_pattern", "base_model_name_or_path", "ensure_weight_tying", "init_lora_weights",
     "lora_alpha", "modules_to_save", "peft_type", "r", "rank_pattern", "revision", "task_type",
     "trainable_token_indices", "use_dora", "use_rslora"});
// These say which tensors the adapter has, or how they are laid out, and its file shows that too.
constexpr auto kShownByTensors =
    std::to_array<std::string_view>({"bias", "exclude_modules", "fan_in_fan_out", "layers_pattern",
                                     "layers_to_transform", "lora_bias", "target_modules"});
// These concern only training, or only tune another field.
constexpr auto kIdle = std::to_array<std::string_view>(
    {"astra_config", "auto_mapping", "corda_config", "eva_config", "inference_mode", "loftq_config",
     "lora_dropout", "lora_ga_config", "megatron_core", "merge_weights", "peft_version",
     "qalora_group_size", "runtime_config"});
// The others, such as PiSSA, take the adapter's first values out of the base model's weights.
constexpr auto kStartsThatKeepTheBase =
    std::to_array<std::string_view>({"eva", "gaussian", "mica", "nora", "orthogonal"});

bool is_in(const auto& names, std::string_view name) { return std::ranges::count(names, name) > 0; }

// Refuses what a merge would not honour.
Json checked(const Json& json) {
  const Config config(json);
  config.expect("peft_type", "LORA");
  config.expect("task_type", "CAUSAL_LM");
  for (const auto& [key, value] : json.items()) {
    if (value.empty() || value == false) continue;
    if (is_in(kHonoured, key) || is_in(kShownByTensors, key) || is_in(kIdle, key)) continue;
    fail(ErrorCode::kUnsupported, "{:.80} = {:.80} is not supported", key, value.dump());
  }
  const Json start = config.value("init_lora_weights", Json(true));
  if (start.is_string() && !is_in(kStartsThatKeepTheBase, start.get<std::string>())) {
    fail(ErrorCode::kUnsupported,
         "init_lora_weights = {:.80} is not supported, since it also changes the base model; merge "
         "the adapter with peft's merge_and_unload(), and name the folder that you save",
         start.dump());
  }
  return json;
}

std::vector<int64_t> indices_of(const Json& list) {
  std::vector<int64_t> indices;
  for (const Json& index : list.get_ref<const Json::array_t&>())
    indices.push_back(integer_of(index));
  return indices;
}

bool is_named_by(const std::string& end, std::string_view module) {
  return std::ranges::any_of(spellings_of(module),
                             [&](const std::string& name) { return name.ends_with(end); });
}

}  // namespace

AdapterConfig::ByPattern::ByPattern(const Json& json, const char* usual_key,
                                    const char* patterns_key)
    : usual(Config(json).value(usual_key, 8.0)) {
  const Json::object_t stated = Config(json).value(patterns_key, Json::object_t());
  reading_json(patterns_key, [&] {
    limits::check(stated.size(), limits::kAdapterPatterns, "patterns");
    // A pattern matches the end of a name, from its start or from a dot.
    for (const auto& [pattern, value] : stated)
      patterns.emplace_back(runtime::Regex(R"(^(?:.*\.)?(?:)" + pattern + ")\n"),
                            value.get<double>());
  });
}

double AdapterConfig::ByPattern::value_of(const std::string& module) const {
  for (const auto& [pattern, value] : patterns) {
    bool matches = false;
    for (const std::string& name : spellings_of(module))
      pattern.for_each_match(name + "\n", [&](size_t, size_t) { matches = true; });
    if (matches) return value;
  }
  return usual;
}

AdapterConfig::AdapterConfig(const Json& json)
    : ranks_(checked(json), "r", "rank_pattern"),
      alphas_(json, "lora_alpha", "alpha_pattern"),
      uses_rslora_(Config(json).value("use_rslora", false)),
      uses_dora_(Config(json).value("use_dora", false)),
      keeps_tie_(Config(json).value("ensure_weight_tying", false)),
      saved_modules_(Config(json).value("modules_to_save", std::vector<std::string>())) {
  const char* key = "trainable_token_indices";
  if (!Config(json).has(key)) return;
  reading_json(key, [&] {
    const Json by_module = json[key].is_array() ? Json::object({{"", json[key]}}) : json[key];
    for (const auto& [module, list] : by_module.get_ref<const Json::object_t&>())
      trained_tokens_.emplace_back(module, indices_of(list));
  });
}

int64_t AdapterConfig::rank_of(const std::string& module) const {
  const double rank = ranks_.value_of(module);
  require(rank >= 1 && rank <= limits::kExtent, "its rank cannot be {}", rank);
  return static_cast<int64_t>(rank);
}

double AdapterConfig::scale_of(const std::string& module) const {
  const auto rank = static_cast<double>(rank_of(module));
  return alphas_.value_of(module) / (uses_rslora_ ? std::sqrt(rank) : rank);
}

bool AdapterConfig::has_own_copy_of(std::string_view module) const {
  return std::ranges::any_of(saved_modules_, [&](auto& end) { return is_named_by(end, module); });
}

std::vector<int64_t> AdapterConfig::trained_tokens_of(std::string_view module) const {
  for (const auto& [end, indices] : trained_tokens_) {
    if (is_named_by(end, module)) return indices;
  }
  // A tied head that is not named shares the embedding's.
  require(trained_tokens_.size() == 1, "trainable_token_indices names none of its tokens");
  return trained_tokens_.front().second;
}

}  // namespace ingot::importing
