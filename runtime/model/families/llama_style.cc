#include "runtime/model/families/llama_style.h"

#include <algorithm>
#include <string>

#include "core/names.h"

namespace ingot::runtime {

namespace {

constexpr Names<bool, 2> kSlides = {{{false, "full_attention"}, {true, "sliding_attention"}}};

}  // namespace

ModelSpec read_llama_style_spec(const Config& config, const LlamaStyleDefaults& defaults,
                                AttentionSpec attention, MlpSpec mlp) {
  ModelSpec spec = {
      .vocabulary = config.integer("vocab_size", defaults.vocabulary),
      .width = config.integer("hidden_size", defaults.width),
      .max_positions = config.integer("max_position_embeddings", defaults.max_positions),
      .norm_epsilon = config.value("rms_norm_eps", defaults.norm_epsilon),
      .tied_head = config.value("tie_word_embeddings", defaults.tied_head)};
  attention.heads = config.integer("num_attention_heads", defaults.heads);
  attention.kv_heads =
      config.nullable_integer("num_key_value_heads", defaults.kv_heads).value_or(attention.heads);
  attention.head_size = config.integer(
      "head_dim", defaults.head_size.value_or(spec.width / std::max<int64_t>(attention.heads, 1)));
  if (defaults.rope) {
    attention.rope = read_rope(config, defaults.rope_theta, attention.head_size, spec.max_positions,
                               *defaults.rope);
  }
  mlp.width = config.integer(defaults.mlp_width_key, defaults.mlp_width);
  mlp.activation = config.activation(defaults.activation_key, defaults.activation);
  spec.blocks =
      repeated_blocks(config.integer("num_hidden_layers", defaults.layers), attention, mlp);
  return spec;
}

ModelSpec read_llama_spec(const Config& config, const LlamaStyleDefaults& defaults) {
  const bool bias = config.value("attention_bias", false);
  return read_llama_style_spec(config, defaults, {.qkv_bias = bias, .output_bias = bias},
                               {.bias = config.value("mlp_bias", false)});
}

void write_llama_style_config(const ModelSpec& spec, ConfigWriter& config,
                              const LlamaStyleDefaults& keys) {
  const AttentionSpec& attention = *spec.mixers<AttentionSpec>().front();
  const MlpSpec& mlp = *spec.mixers<MlpSpec>().front();
  config.set("hidden_size", spec.width);
  config.set(keys.mlp_width_key, mlp.width);
  config.set("num_hidden_layers", spec.layers());
  config.set("num_attention_heads", attention.heads);
  config.set("num_key_value_heads", attention.kv_heads);
  config.set("head_dim", attention.head_size);
  config.set("max_position_embeddings", spec.max_positions);
  config.set_real("rms_norm_eps", spec.norm_epsilon);
  config.set_activation(keys.activation_key, mlp.activation, "gelu_pytorch_tanh");
  if (keys.rope)
    write_rope(spec.main_rope().value_or(RopeSpec()), attention.head_size, config, *keys.rope);
}

void write_llama_config(const ModelSpec& spec, ConfigWriter& config) {
  write_llama_style_config(spec, config);
  config.set("attention_bias", spec.mixers<AttentionSpec>().front()->qkv_bias);
  config.set("mlp_bias", spec.mixers<MlpSpec>().front()->bias);
}

bool read_windows(const Config& config, bool enabled, const std::function<bool(int64_t)>& slides,
                  ModelSpec& spec) {
  const int64_t window = enabled ? config.nullable_integer("sliding_window", 4096).value_or(0) : 0;
  require(window >= 1 || !enabled || !config.has("sliding_window"), "sliding_window cannot be {}",
          window);
  const auto types = config.value("layer_types", std::vector<std::string>());
  require(!config.has("layer_types") || std::ssize(types) == spec.layers(),
          "layer_types has {} entries for {} layers", types.size(), spec.layers());
  bool has_any = false;
  for (int64_t block = 0; AttentionSpec* attention : spec.mixers<AttentionSpec>()) {
    if (types.empty() ? window > 0 && slides(block)
                      : value_in(kSlides, types[block], "layer_types entry")) {
      require(window > 0, "layer_types has sliding_attention, but the window is turned off");
      attention->window = window;
      has_any = true;
    }
    ++block;
  }
  return has_any;
}

bool read_one_window(const Config& config, ModelSpec& spec) {
  if (!config.has("sliding_window")) return false;
  config.expect("layer_types", Json::array_t(spec.layers(), name_in(kSlides, true)));
  return read_windows(config, /*enabled=*/true, [](int64_t /*block*/) { return true; }, spec);
}

void read_qwen_windows(const Config& config, ModelSpec& spec) {
  const int64_t first = config.integer("max_window_layers", 28);
  read_windows(
      config, config.value("use_sliding_window", false),
      [&](int64_t block) { return block >= first; }, spec);
}

void write_windows(const ModelSpec& spec, bool has_switch, ConfigWriter& config) {
  int64_t window = 0;
  int64_t full_blocks = 0;
  Json types;
  for (const AttentionSpec* attention : spec.mixers<AttentionSpec>()) {
    window = std::max(window, attention->window);
    full_blocks += attention->window == 0 ? 1 : 0;
    types.push_back(name_in(kSlides, attention->window > 0));
  }
  config.set("sliding_window", window > 0 ? Json(window) : Json());
  if (has_switch) config.set("use_sliding_window", window > 0);
  if (window == 0 || (!has_switch && full_blocks == 0)) return;
  config.set("max_window_layers", full_blocks);
  config.set("layer_types", types);
}

TensorMap drop_rotary_buffers(TensorMap tensors) {
  std::erase_if(tensors, [](auto& named) { return named.first.ends_with(".rotary_emb.inv_freq"); });
  return tensors;
}

}  // namespace ingot::runtime
