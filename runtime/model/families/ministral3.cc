// Ministral 3 is Mistral with YaRN, and with queries that grow past the original context.

#include <algorithm>
#include <cmath>

#include "runtime/model/common_keys.h"
#include "runtime/model/families/llama_style.h"

namespace ingot::runtime {
namespace ministral3 {
namespace {

constexpr LlamaStyleDefaults kDefaults = {.vocabulary = 131072,
                                          .mlp_width = 14336,
                                          .layers = 34,
                                          .max_positions = 262144,
                                          .kv_heads = 8,
                                          .head_size = 128,
                                          .norm_epsilon = 1e-5f,
                                          .rope = RopeDialect{.has_growth = true}};

ModelSpec read_spec(const Config& config) {
  ModelSpec spec = read_llama_style_spec(config, kDefaults);
  if (!config.has("rope_parameters") && !config.has("rope_scaling")) {
    const RopeScaling yarn = {.kind = RopeScaling::Kind::kYarn,
                              .factor = 16,
                              .original_positions = 16384,
                              .slow_turns = 1,
                              .fast_turns = 32,
                              .growth = 0.1f};
    for (AttentionSpec* attention : spec.mixers<AttentionSpec>()) attention->rope = {1e6f, yarn};
    spec.max_positions = std::max(spec.max_positions, kDefaults.max_positions);
  }
  if (!read_one_window(config, spec)) check_cache_windows(config, spec);
  return spec;
}

void write_config(const ModelSpec& spec, ConfigWriter& config) {
  write_llama_style_config(spec, config, kDefaults);
  write_windows(spec, /*has_switch=*/false, config);
}

GgufForm::Numbers gguf_keys(const ModelSpec& spec) {
  const RopeScaling scaling = spec.main_rope().value_or(RopeSpec()).scaling;
  if (scaling.growth == 0) return {};
  return {{"attention.temperature_scale", scaling.growth},
          {"rope.scaling.original_context_length", scaling.original_positions}};
}

void read_gguf_keys(const GgufForm::Lookup& lookup, Json& config) {
  Json& rope = config["rope_parameters"];
  rope["llama_4_scaling_beta"] = lookup("attention.temperature_scale").value_or(0);
  const auto original = lookup("rope.scaling.original_context_length");
  rope["original_max_position_embeddings"] =
      original ? Json(std::llround(*original)) : config["max_position_embeddings"];
  if (rope["rope_type"] != "yarn") return;
  rope["beta_slow"] = lookup("rope.scaling.yarn_beta_slow").value_or(1);
  rope["beta_fast"] = lookup("rope.scaling.yarn_beta_fast").value_or(32);
  const double weight = lookup("rope.scaling.yarn_log_multiplier").value_or(0);
  const double tenth = 0.1 * std::log(rope["factor"].get<double>());
  rope["attention_factor"] = rope.value("attention_factor", 1 + tenth) / (1 + weight * tenth);
}

}  // namespace
}  // namespace ministral3

const Family kMinistral3 = {ministral3::read_spec, drop_rotary_buffers};
const Interchange kMinistral3Interchange = {"Ministral3ForCausalLM",
                                            ministral3::write_config,
                                            {.architecture = "mistral3",
                                             .interleaves_heads = true,
                                             .own_keys = ministral3::gguf_keys,
                                             .read_own_keys = ministral3::read_gguf_keys}};

}  // namespace ingot::runtime
