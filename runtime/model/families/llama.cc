#include "runtime/model/common_keys.h"
#include "runtime/model/families/llama_style.h"

namespace ingot::runtime {
namespace llama {
namespace {

ModelSpec read_spec(const Config& config) {
  ModelSpec spec = read_llama_spec(config, {});
  check_cache_windows(config, spec);
  return spec;
}

}  // namespace
}  // namespace llama

const Family kLlama = {llama::read_spec, drop_rotary_buffers};
const Interchange kLlamaInterchange = {"LlamaForCausalLM", write_llama_config, kLlamaInGguf};

}  // namespace ingot::runtime
