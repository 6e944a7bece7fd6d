// Phi-3 and Phi-4 are Llama with stacked matrices, and with RoPE that may be partial, and long.

#include <cmath>

#include "runtime/model/common_keys.h"
#include "runtime/model/families/llama_style.h"

namespace ingot::runtime {
namespace phi3 {
namespace {

constexpr LlamaStyleDefaults kDefaults = {.vocabulary = 32064,
                                          .width = 3072,
                                          .mlp_width = 8192,
                                          .max_positions = 4096,
                                          .norm_epsilon = 1e-5f,
                                          .rope = RopeDialect{.is_phi = true}};

constexpr auto kStoredNames = std::to_array<StoredName>({
    {"self_attn.qkv_proj", {&BlockNames::query, &BlockNames::key, &BlockNames::value}},
    {"mlp.gate_up_proj", {&BlockNames::gate, &BlockNames::up}},
});

ModelSpec read_spec(const Config& config) {
  ModelSpec spec = read_llama_style_spec(config, kDefaults);
  if (!read_one_window(config, spec)) check_cache_windows(config, spec);
  return spec;
}

void write_config(const ModelSpec& spec, ConfigWriter& config) {
  write_llama_style_config(spec, config, kDefaults);
  write_windows(spec, /*has_switch=*/false, config);
  // The default may lie outside the vocabulary, which transformers refuses.
  config.set("pad_token_id", nullptr);
}

// llama.cpp insists on both.
GgufForm::Numbers gguf_keys(const ModelSpec& spec) {
  const int64_t original = spec.main_rope().value_or(RopeSpec()).scaling.original_positions;
  return {{"attention.sliding_window", int64_t{0}},
          {"rope.scaling.original_context_length", original != 0 ? original : spec.max_positions}};
}

// Long RoPE is in tensors, which are applied later.
void read_gguf_keys(const GgufForm::Lookup& lookup, Json& config) {
  if (const int64_t window = std::llround(lookup("attention.sliding_window").value_or(0));
      window != 0)
    config["sliding_window"] = window;
}

}  // namespace
}  // namespace phi3

const Family kPhi3 = {phi3::read_spec, drop_rotary_buffers, phi3::kStoredNames};
const Interchange kPhi3Interchange = {"Phi3ForCausalLM",
                                      phi3::write_config,
                                      {.architecture = "phi3",
                                       .stacks_qkv = true,
                                       .stacks_mlp = true,
                                       .takes_partial_rope = true,
                                       .takes_long_rope = true,
                                       .own_keys = phi3::gguf_keys,
                                       .read_own_keys = phi3::read_gguf_keys}};

}  // namespace ingot::runtime
