#include "runtime/model/families/llama_style.h"

namespace ingot::runtime {
namespace qwen3 {
namespace {

ModelSpec read_spec(const Config& config) {
  const bool bias = config.value("attention_bias", false);
  ModelSpec spec =
      read_llama_style_spec(config,
                            {.vocabulary = 151936,
                             .mlp_width = 22016,
                             .max_positions = 32768,
                             .kv_heads = 32,
                             .head_size = 128},
                            {.query_key_norm = true, .qkv_bias = bias, .output_bias = bias});
  read_qwen_windows(config, spec);
  return spec;
}

void write_config(const ModelSpec& spec, ConfigWriter& config) {
  write_llama_style_config(spec, config);
  write_windows(spec, /*has_switch=*/true, config);
  config.set("attention_bias", spec.mixers<AttentionSpec>().front()->qkv_bias);
}

GgufForm::Numbers gguf_keys(const ModelSpec& spec) {
  if (spec.mixers<AttentionSpec>().front()->output_bias)
    kQwen3Interchange.gguf.refuse("attention bias");
  return {};
}

}  // namespace
}  // namespace qwen3

const Family kQwen3 = {qwen3::read_spec, drop_rotary_buffers};
const Interchange kQwen3Interchange = {
    "Qwen3ForCausalLM",
    qwen3::write_config,
    {.architecture = "qwen3", .takes_tensor_scales = true, .own_keys = qwen3::gguf_keys}};

}  // namespace ingot::runtime
