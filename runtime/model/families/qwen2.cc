#include "runtime/model/families/llama_style.h"

namespace ingot::runtime {
namespace qwen2 {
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
}  // namespace qwen2

const Family kQwen2 = {qwen2::read_spec, drop_rotary_buffers};
const Interchange kQwen2Interchange = {"Qwen2ForCausalLM", qwen2::write_config, {"qwen2"}};

}  // namespace ingot::runtime
