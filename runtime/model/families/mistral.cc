#include "runtime/model/common_keys.h"
#include "runtime/model/families/llama_style.h"

namespace ingot::runtime {
namespace mistral {
namespace {

ModelSpec read_spec(const Config& config) {
  ModelSpec spec =
      read_llama_style_spec(config, {.mlp_width = 14336, .max_positions = 131072, .kv_heads = 8});
  if (!read_windows(config, /*enabled=*/true, [](int64_t /*block*/) { return true; }, spec))
    check_cache_windows(config, spec);
  return spec;
}

void write_config(const ModelSpec& spec, ConfigWriter& config) {
  write_llama_style_config(spec, config);
  write_windows(spec, /*has_switch=*/false, config);
}

}  // namespace
}  // namespace mistral

const Family kMistral = {mistral::read_spec, drop_rotary_buffers};
const Interchange kMistralInterchange = {"MistralForCausalLM", mistral::write_config, kLlamaInGguf};

}  // namespace ingot::runtime
