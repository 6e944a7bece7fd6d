#include "runtime/model/common_keys.h"
#include "runtime/model/families/llama_style.h"

namespace ingot::runtime {
namespace {

ModelSpec read_spec(const Config& config) {
  ModelSpec spec = read_llama_spec(config, {});
  check_cache_windows(config, spec);
  return spec;
}

}  // namespace

const Family kLlama = {"LlamaForCausalLM", read_spec, write_llama_config, drop_rotary_buffers,
                       kLlamaInGguf};

}  // namespace ingot::runtime
