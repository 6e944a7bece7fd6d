// SmolLM3 is Llama with some blocks that have no RoPE.

#include <vector>

#include "runtime/model/families/llama_style.h"

namespace ingot::runtime {
namespace smollm3 {
namespace {

constexpr int64_t kUsualInterval = 4;  // The last of every four blocks has none.

ModelSpec read_spec(const Config& config) {
  ModelSpec spec = read_llama_spec(config, {.vocabulary = 128256,
                                            .width = 2048,
                                            .layers = 36,
                                            .heads = 16,
                                            .max_positions = 32768,
                                            .kv_heads = 4,
                                            .rope_theta = 2e6f,
                                            .tied_head = true});
  const int64_t interval = config.integer("no_rope_layer_interval", kUsualInterval);
  // Despite the key's name, a 1 stands for a block that has RoPE.
  const auto listed = config.value("no_rope_layers", std::vector<int>());
  require(config.has("no_rope_layers") || interval >= 1, "no_rope_layer_interval cannot be {}",
          interval);
  require(!config.has("no_rope_layers") || std::ssize(listed) >= spec.layers(),
          "no_rope_layers has {} entries for {} layers", listed.size(), spec.layers());
  const std::vector<AttentionSpec*> attentions = spec.mixers<AttentionSpec>();
  for (int64_t block = 0; block < spec.layers(); ++block) {
    if (listed.empty() ? (block + 1) % interval == 0 : listed[block] == 0)
      attentions[block]->rope.reset();
  }
  read_windows(
      config, config.value("use_sliding_window", false) && config.has("sliding_window"),
      [&](int64_t block) { return !attentions[block]->rope; }, spec);
  return spec;
}

void write_config(const ModelSpec& spec, ConfigWriter& config) {
  write_llama_config(spec, config);
  write_windows(spec, /*has_switch=*/true, config);
  std::vector<int> rotates;
  for (const AttentionSpec* attention : spec.mixers<AttentionSpec>())
    rotates.push_back(attention->rope ? 1 : 0);
  config.set("no_rope_layers", rotates);
  // The default lies outside any vocabulary but SmolLM3's own, which transformers refuses.
  config.set("pad_token_id", nullptr);
}

GgufForm::Numbers gguf_keys(const ModelSpec& spec) {
  for (int64_t number = 1; const AttentionSpec* attention : spec.mixers<AttentionSpec>()) {
    if (attention->rope.has_value() == (number++ % kUsualInterval == 0))
      kSmolLm3Interchange.gguf.refuse("key for no_rope_layers, and leaves out every fourth");
    if (attention->output_bias) kSmolLm3Interchange.gguf.refuse("attention bias");
  }
  if (spec.mixers<MlpSpec>().front()->bias) kSmolLm3Interchange.gguf.refuse("MLP bias");
  return {};
}

}  // namespace
}  // namespace smollm3

const Family kSmolLm3 = {smollm3::read_spec, drop_rotary_buffers};
const Interchange kSmolLm3Interchange = {
    "SmolLM3ForCausalLM",
    smollm3::write_config,
    {.architecture = "smollm3", .interleaves_heads = true, .own_keys = smollm3::gguf_keys}};

}  // namespace ingot::runtime
