#include "runtime/model/common_keys.h"
#include "runtime/model/families/llama_style.h"

namespace ingot::runtime {
namespace {

ModelSpec read_spec(const Config& config) {
  ModelSpec spec = read_llama_style_spec(config, {});
  spec.qkv_bias = spec.attention_output_bias = config.value("attention_bias", false);
  spec.mlp_bias = config.value("mlp_bias", false);
  check_cache_windows(config, spec);
  return spec;
}

}  // namespace

const Family kLlama = {read_spec, drop_rotary_buffers};

}  // namespace ingot::runtime
