#include "runtime/model/common_keys.h"
#include "runtime/model/families/llama_style.h"

namespace ingot::runtime {
namespace {

ModelSpec read_spec(const Config& config) {
  ModelSpec spec =
      read_llama_style_spec(config, {.mlp_width = 14336, .max_positions = 131072, .kv_heads = 8});
  spec.windows = read_windows(config, spec.layers, /*enabled=*/true, /*first_sliding=*/0);
  if (spec.windows.empty()) check_cache_windows(config, spec);
  return spec;
}

}  // namespace

const Family kMistral = {read_spec, drop_rotary_buffers};

}  // namespace ingot::runtime
