#pragma once

// What the families that descend from Llama share: most config.json keys, and all tensor names.

#include <cstdint>
#include <functional>
#include <optional>

#include "runtime/model/family.h"
#include "runtime/model/rope_config.h"

namespace ingot::runtime {

// What a family takes for an absent key. The values here are Llama's.
struct LlamaStyleDefaults {
  int64_t vocabulary = 32000;
  int64_t width = 4096;
  int64_t mlp_width = 11008;
  int64_t layers = 32;
  int64_t heads = 32;
  int64_t max_positions = 2048;
  std::optional<int64_t> kv_heads;   // Otherwise, and for null, as many as there are heads.
  std::optional<int64_t> head_size;  // Otherwise the width over the heads.
  float rope_theta = 10000;
  bool tied_head = false;
  float norm_epsilon = 1e-6f;
  const char* mlp_width_key = "intermediate_size";
  const char* activation_key = "hidden_act";
  const char* activation = "silu";
  std::optional<RopeDialect> rope = RopeDialect();  // None if the family reads its RoPE itself.
};

// Reads the sizes, the norm, the activation and RoPE. The rest of every block's mixers, such as
// their biases, is as in `attention` and `mlp`.
ModelSpec read_llama_style_spec(const Config& config, const LlamaStyleDefaults& defaults,
                                AttentionSpec attention = {}, MlpSpec mlp = {});
// The same, with Llama's keys for biases: attention_bias and mlp_bias.
ModelSpec read_llama_spec(const Config& config, const LlamaStyleDefaults& defaults);
// The inverses of those two, from the first block.
void write_llama_style_config(const ModelSpec& spec, ConfigWriter& config,
                              const LlamaStyleDefaults& keys = {});
void write_llama_config(const ModelSpec& spec, ConfigWriter& config);

// Gives the config's sliding_window to the blocks that layer_types names; without that list, to
// those for which `slides` holds. None gets it if `enabled` is false. Returns whether any did.
bool read_windows(const Config& config, bool enabled,
                  const std::function<bool(int64_t block)>& slides, ModelSpec& spec);
// The same for a family whose blocks all have the window, if the config names one.
bool read_one_window(const Config& config, ModelSpec& spec);
// Qwen's use_sliding_window and max_window_layers say which blocks those are.
void read_qwen_windows(const Config& config, ModelSpec& spec);
// The inverse of those. With `has_switch`, it writes use_sliding_window and always lists the
// blocks of a model that has a window.
void write_windows(const ModelSpec& spec, bool has_switch, ConfigWriter& config);

inline constexpr GgufForm kLlamaInGguf = {.architecture = "llama",
                                          .interleaves_heads = true,
                                          .takes_llama3_rope = true,
                                          .takes_tensor_scales = true};

TensorMap drop_rotary_buffers(TensorMap tensors);

}  // namespace ingot::runtime
