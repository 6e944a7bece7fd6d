// Gemma 3 has a norm after each mixer as well as before it, and most of its blocks slide. Those
// have a RoPE of their own.

#include <algorithm>
#include <cmath>
#include <functional>

#include "runtime/model/families/gemma.h"
#include "runtime/model/families/llama_style.h"

namespace ingot::runtime {
namespace gemma3 {
namespace {

constexpr int64_t kUsualPattern = 6;  // The last of every six blocks sees all positions.
constexpr float kSlidingTheta = 1e4f;
constexpr const char* kFull = "full_attention";
constexpr const char* kSliding = "sliding_attention";

constexpr LlamaStyleDefaults kDefaults = {.vocabulary = 262208,
                                          .width = 2304,
                                          .mlp_width = 9216,
                                          .layers = 26,
                                          .heads = 8,
                                          .max_positions = 131072,
                                          .kv_heads = 4,
                                          .head_size = 256,
                                          .rope_theta = 1e6f,
                                          .tied_head = true,
                                          .activation_key = "hidden_activation",
                                          .activation = "gelu_pytorch_tanh",
                                          .rope = std::nullopt};

// transformers 5 has an object in rope_parameters for each type of block. Version 4 has a key for
// each theta, and a rope_scaling for the full blocks.
RopeSpec rope_of(const Config& config, bool slides, ModelSpec& spec) {
  const Json by_type = config.value("rope_parameters", Json::object_t());
  for (const auto& [type, value] : by_type.items()) {
    require(type == kFull || type == kSliding, "rope_parameters: {:.80} is no type of layer", type);
  }
  Json parameters =
      Config(by_type).value(slides ? kSliding : kFull, Json::object_t{{"rope_type", "default"}});
  if (!slides) parameters.update(config.value("rope_scaling", Json::object_t()));
  const Json own = {{"rope_parameters", parameters}};
  const float theta = slides ? config.value("rope_local_base_freq", kSlidingTheta)
                             : config.value("rope_theta", kDefaults.rope_theta);
  return read_rope(Config(own), theta, spec.mixers<AttentionSpec>().front()->head_size,
                   spec.max_positions);
}

ModelSpec read_spec(const Config& config) {
  config.expect("use_bidirectional_attention", false);
  config.expect("final_logit_softcapping", nullptr);
  config.expect("partial_rotary_factor", 1);
  const bool bias = config.value("attention_bias", false);
  ModelSpec spec = read_llama_style_spec(
      config, kDefaults, {.query_key_norm = true, .qkv_bias = bias, .output_bias = bias});
  spec.embedding_factor = static_cast<float>(std::sqrt(spec.width));
  const int64_t pattern = config.integer("sliding_window_pattern", kUsualPattern);
  require(pattern >= 1, "sliding_window_pattern cannot be {}", pattern);
  read_windows(
      config, /*enabled=*/true, [&](int64_t block) { return (block + 1) % pattern != 0; }, spec);
  const RopeSpec full = rope_of(config, /*slides=*/false, spec);
  const RopeSpec sliding = rope_of(config, /*slides=*/true, spec);
  const double scalar = config.value("query_pre_attn_scalar", 256.0);
  for (AttentionSpec* attention : spec.mixers<AttentionSpec>()) {
    attention->rope = attention->window > 0 ? sliding : full;
    if (scalar != static_cast<double>(attention->head_size))
      attention->score_scale = static_cast<float>(1 / std::sqrt(scalar));
  }
  for (BlockSpec& block : spec.blocks) {
    for (BranchSpec& branch : block) branch.output_norm = true;
  }
  return spec;
}

int64_t query_scalar_of(const AttentionSpec& attention) {
  return attention.score_scale ? std::llround(std::pow(*attention.score_scale, -2))
                               : attention.head_size;
}

void write_config(const ModelSpec& spec, ConfigWriter& config) {
  write_llama_style_config(spec, config, kDefaults);
  const AttentionSpec& first = *spec.mixers<AttentionSpec>().front();
  config.set("attention_bias", first.qkv_bias);
  config.set("query_pre_attn_scalar", query_scalar_of(first));
  Json types;
  Json ropes;
  for (const AttentionSpec* attention : spec.mixers<AttentionSpec>()) {
    const bool slides = attention->window > 0;
    const RopeSpec rope = attention->rope.value_or(RopeSpec());
    types.push_back(slides ? kSliding : kFull);
    ropes[slides ? kSliding : kFull] = rope_parameters(rope, attention->head_size);
    if (slides) {
      config.set("sliding_window", attention->window);
      config.set_real("rope_local_base_freq", rope.theta);
    } else {
      write_rope(rope, attention->head_size, config);
    }
  }
  config.set("layer_types", types);
  config.set("rope_parameters", ropes);
}

// llama.cpp knows the 27B by its number of blocks, and no key holds this.
int64_t query_scalar_in_gguf(int64_t layers, int64_t width, int64_t heads, int64_t head_size) {
  return layers == 62 && heads > 0 ? width / heads : head_size;
}

GgufForm::Numbers gguf_keys(const ModelSpec& spec) {
  const GgufForm& form = kGemma3Interchange.gguf;
  const AttentionSpec& first = *spec.mixers<AttentionSpec>().front();
  if (first.qkv_bias) form.refuse("attention bias");
  if (query_scalar_of(first) !=
      query_scalar_in_gguf(spec.layers(), spec.width, first.heads, first.head_size))
    form.refuse("key for query_pre_attn_scalar");
  if (std::ranges::all_of(spec.mixers<AttentionSpec>(), std::logical_not(), &AttentionSpec::window))
    return {};
  // Newer versions have keys for these two, which older ones would pass over.
  for (int64_t number = 1; const AttentionSpec* attention : spec.mixers<AttentionSpec>()) {
    if ((attention->window == 0) != (number++ % kUsualPattern == 0))
      form.refuse("other layer_types than five that slide and one that does not");
  }
  if (first.rope != RopeSpec{kSlidingTheta})
    form.refuse("other RoPE for sliding blocks than the usual one");
  return {{"attention.sliding_window", first.window}};
}

void read_gguf_keys(const GgufForm::Lookup& lookup, Json& config) {
  const auto count = [&](const char* key, float if_unset) {
    return std::llround(lookup(key).value_or(if_unset));
  };
  const int64_t window = count("attention.sliding_window", 0);
  config["sliding_window"] = window != 0 ? Json(window) : Json();
  config["sliding_window_pattern"] = count("attention.sliding_window_pattern", kUsualPattern);
  config["rope_local_base_freq"] = lookup("rope.freq_base_swa").value_or(kSlidingTheta);
  config["rope_parameters"] = {{kFull, config["rope_parameters"]}};
  config["query_pre_attn_scalar"] =
      query_scalar_in_gguf(config["num_hidden_layers"], config["hidden_size"],
                           config["num_attention_heads"], config["head_dim"]);
  if (const float cap = lookup("final_logit_softcapping").value_or(0); cap != 0)
    config["final_logit_softcapping"] = cap;
}

}  // namespace
}  // namespace gemma3

const Family kGemma3 = {gemma3::read_spec, drop_rotary_buffers, kGemmaNames,
                        /*stores_gains_less_one=*/true};
const Interchange kGemma3Interchange = {"Gemma3ForCausalLM",
                                        gemma3::write_config,
                                        {.architecture = "gemma3",
                                         .activation = Activation::kGeluTanh,
                                         .has_windows = true,
                                         .own_keys = gemma3::gguf_keys,
                                         .read_own_keys = gemma3::read_gguf_keys}};

}  // namespace ingot::runtime
