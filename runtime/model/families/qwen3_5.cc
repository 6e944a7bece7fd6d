// In Qwen3.5 three blocks of four have a gated delta net in place of attention. The others gate
// each element of attention's output, and rotate a quarter of each head.

#include <algorithm>
#include <cmath>

#include "runtime/model/families/hybrid.h"
#include "runtime/model/families/llama_style.h"

namespace ingot::runtime {
namespace qwen3_5 {
namespace {

constexpr const char* kDeltaNet = "linear_attention";
constexpr auto kTypes = std::to_array<std::string_view>({kDeltaNet, kFullAttention});
constexpr int64_t kUsualInterval = 4;

constexpr LlamaStyleDefaults kDefaults = {
    .vocabulary = 248320,
    .mlp_width = 12288,
    .heads = 16,
    .max_positions = 32768,
    .kv_heads = 4,
    .head_size = 256,
    .rope = RopeDialect{.usual_share = 0.25, .has_axes = true}};

constexpr auto kStoredEnds = std::to_array<StoredEnd>({
    {".linear_attn.A_log", ".linear_attn.decay.weight"},
    {".linear_attn.dt_bias", ".linear_attn.decay.bias"},
});

// MLX turns the convolutions' weights around, and in the same step adds the 1 to the norms' gains.
TensorMap rename(TensorMap tensors) {
  bool has_whole_gains = false;
  for (const auto& [name, tensor] : tensors) {
    if (name.ends_with(".conv1d.weight"))
      has_whole_gains = tensor.shape().size() == 3 && tensor.shape()[2] == 1;
  }
  for (auto& [name, tensor] : tensors) {
    if (!has_whole_gains || !name.ends_with("norm.weight") ||
        name.ends_with(".linear_attn.norm.weight") || !is_float(tensor.dtype()))
      continue;
    tensor = tensor.to(DType::kF32).clone();
    for (float& gain : tensor.values()) gain -= 1;
  }
  return in_own_form(std::move(tensors), kStoredEnds);
}

ModelSpec read_spec(const Config& config) {
  const bool bias = config.value("attention_bias", false);
  ModelSpec spec = read_llama_style_spec(config, kDefaults,
                                         {.query_key_norm = true,
                                          .qkv_bias = bias,
                                          .output_bias = bias,
                                          .gate = AttentionGate::kByElement});
  // The delta net's convolution would take it too.
  config.expect("hidden_act", "silu");
  const DeltaNetSpec net = {
      {config.integer("linear_num_key_heads", 16), config.integer("linear_num_value_heads", 32),
       config.integer("linear_key_head_dim", 128), config.integer("linear_value_head_dim", 128)},
      config.integer("linear_conv_kernel_dim", 4)};
  const int64_t interval = config.integer("full_attention_interval", kUsualInterval);
  require(interval >= 1, "full_attention_interval cannot be {}", interval);
  const std::vector<std::string> types = read_layer_types(
      config, spec.layers(), kTypes,
      [&](int64_t block) { return (block + 1) % interval == 0 ? kFullAttention : kDeltaNet; });
  for (size_t block = 0; block < types.size(); ++block) {
    if (types[block] == kDeltaNet) spec.blocks[block].front().mixer = net;
  }
  return spec;
}

void write_config(const ModelSpec& spec, ConfigWriter& config) {
  write_llama_style_config(spec, config, kDefaults);
  write_layer_types(spec, kDeltaNet, config);
  config.set("attention_bias", spec.mixers<AttentionSpec>().front()->qkv_bias);
  for (const DeltaNetSpec* net : spec.mixers<DeltaNetSpec>()) {
    config.set("linear_num_key_heads", net->shape.key_heads);
    config.set("linear_num_value_heads", net->shape.value_heads);
    config.set("linear_key_head_dim", net->shape.key_size);
    config.set("linear_value_head_dim", net->shape.value_size);
    config.set("linear_conv_kernel_dim", net->taps);
  }
}

GgufForm::Numbers gguf_keys(const ModelSpec& spec) {
  const GgufForm& form = kQwen35Interchange.gguf;
  int64_t interval = 1;
  while (spec.attention_of(interval - 1) == nullptr) ++interval;
  for (int64_t block = 0; block < spec.layers(); ++block) {
    if (interval == 1 || (spec.attention_of(block) != nullptr) != ((block + 1) % interval == 0))
      form.refuse("other layer_types than delta nets with attention at even intervals");
  }
  const AttentionSpec& attention = *spec.attention_of(interval - 1);
  if (attention.qkv_bias) form.refuse("attention bias");
  const auto& [shape, taps] = *spec.mixers<DeltaNetSpec>().front();
  if (shape.key_size != shape.value_size)
    form.refuse("delta net whose keys and values differ in size");
  // The pairs take turns among an image's three axes. A text has one position on them all.
  const auto pairs =
      static_cast<int32_t>(attention.rope.value_or(RopeSpec()).rotated(attention.head_size) / 2);
  return {{"full_attention_interval", interval},
          {"rope.dimension_sections", std::vector{(pairs + 2) / 3, (pairs + 1) / 3, pairs / 3, 0}},
          {"ssm.conv_kernel", taps},
          {"ssm.group_count", shape.key_heads},
          {"ssm.time_step_rank", shape.value_heads},
          {"ssm.state_size", shape.key_size},
          {"ssm.inner_size", shape.output_width()}};
}

void read_gguf_keys(const GgufForm::Lookup& lookup, Json& config) {
  const auto count = [&](const char* key, float if_unset = 0) {
    return std::llround(lookup(key).value_or(if_unset));
  };
  lookup.list("rope.dimension_sections");  // They matter only to images.
  lookup("ssm.inner_size");                // The tensors' shapes bear it out.
  config.emplace("partial_rotary_factor", 1);
  config["full_attention_interval"] = count("full_attention_interval", kUsualInterval);
  const std::vector<double> recurrent = lookup.list("attention.recurrent_layers");
  for (size_t block = 0; block < recurrent.size() && block < config["num_hidden_layers"]; ++block)
    config["layer_types"].push_back(recurrent[block] != 0 ? kDeltaNet : kFullAttention);
  config["linear_conv_kernel_dim"] = count("ssm.conv_kernel");
  config["linear_num_key_heads"] = count("ssm.group_count");
  config["linear_num_value_heads"] = count("ssm.time_step_rank");
  config["linear_key_head_dim"] = config["linear_value_head_dim"] = count("ssm.state_size");
}

}  // namespace
}  // namespace qwen3_5

const Family kQwen35 = {qwen3_5::read_spec, qwen3_5::rename, {}, /*stores_gains_less_one=*/true};
const Interchange kQwen35Interchange = {"Qwen3_5ForCausalLM",
                                        qwen3_5::write_config,
                                        {.architecture = "qwen35",
                                         .takes_partial_rope = true,
                                         .mlp_norm = "post_attention_norm",
                                         .own_keys = qwen3_5::gguf_keys,
                                         .read_own_keys = qwen3_5::read_gguf_keys},
                                        qwen3_5::kStoredEnds};

}  // namespace ingot::runtime
