#include <algorithm>

#include "runtime/model/family.h"

namespace ingot::runtime {
namespace {

// transformers 4 writes rope_theta beside rope_scaling, and 5 writes it inside rope_parameters.
float read_rope_theta(const Config& config) {
  float theta = config.value("rope_theta", 10000.0f);
  config.expect("partial_rotary_factor", 1);
  config.expect("rope_interleaved", false);
  for (const char* key : {"rope_scaling", "rope_parameters"}) {
    const Json object = config.value(key, Json::object_t());
    with_subject(key, [&] {
      const Config rope(object);
      rope.expect("rope_type", "default");
      rope.expect("type", "default");
      rope.expect("factor", 1);
      rope.expect("partial_rotary_factor", 1);
      theta = rope.value("rope_theta", theta);
    });
  }
  return theta;
}

ModelSpec read_spec(const Config& config) {
  const int64_t width = config.integer("hidden_size", 4096);
  const int64_t heads = config.integer("num_attention_heads", 32);
  const bool attention_bias = config.value("attention_bias", false);
  return {.vocabulary = config.integer("vocab_size", 32000),
          .width = width,
          .mlp_width = config.integer("intermediate_size", 11008),
          .layers = config.integer("num_hidden_layers", 32),
          .heads = heads,
          .kv_heads = config.integer("num_key_value_heads", heads),
          .head_size = config.integer("head_dim", width / std::max<int64_t>(heads, 1)),
          .max_positions = config.integer("max_position_embeddings", 2048),
          .rope_theta = read_rope_theta(config),
          .norm_epsilon = config.value("rms_norm_eps", 1e-6f),
          .activation = config.activation("hidden_act", "silu"),
          .qkv_bias = attention_bias,
          .attention_output_bias = attention_bias,
          .mlp_bias = config.value("mlp_bias", false),
          .tied_head = config.value("tie_word_embeddings", false)};
}

TensorMap rename(TensorMap tensors) {
  std::erase_if(tensors, [](auto& named) { return named.first.ends_with(".rotary_emb.inv_freq"); });
  return tensors;
}

}  // namespace

const Family kLlama = {read_spec, rename};

}  // namespace ingot::runtime
