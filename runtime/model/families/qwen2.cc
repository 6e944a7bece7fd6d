#include "runtime/model/families/llama_style.h"

namespace ingot::runtime {
namespace {

ModelSpec read_spec(const Config& config) {
  ModelSpec spec = read_llama_style_spec(
      config, {.vocabulary = 151936, .mlp_width = 22016, .max_positions = 32768, .kv_heads = 32},
      {.qkv_bias = true});
  read_qwen_windows(config, spec);
  return spec;
}

void write_config(const ModelSpec& spec, ConfigWriter& config) {
  write_llama_style_config(spec, config);
  write_windows(spec, /*has_switch=*/true, config);
}

}  // namespace

const Family kQwen2 = {"Qwen2ForCausalLM", read_spec, write_config, drop_rotary_buffers, {"qwen2"}};

}  // namespace ingot::runtime
