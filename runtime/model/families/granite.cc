// IBM's Granite is Llama with four scalars: on the embeddings, the scores, each branch and the
// logits. Granite 4 has another model_type, of which Ingot takes the models that have neither
// experts nor Mamba2.

#include <cmath>
#include <string>
#include <vector>

#include "runtime/model/common_keys.h"
#include "runtime/model/families/llama_style.h"

namespace ingot::runtime {
namespace granite {
namespace {

constexpr LlamaStyleDefaults kDefaultsOf4 = {.mlp_width = 1024,
                                             .mlp_width_key = "shared_intermediate_size"};
constexpr auto kStoredNamesOf4 = std::to_array<StoredName>({
    {"shared_mlp.input_linear", {&BlockNames::gate, &BlockNames::up}},
    {"shared_mlp.output_linear", {&BlockNames::down}},
});

ModelSpec with_scalars(const Config& config, ModelSpec spec) {
  spec.embedding_factor = config.value("embedding_multiplier", 1.0f);
  spec.logit_divisor = config.value("logits_scaling", 1.0f);
  for (AttentionSpec* attention : spec.mixers<AttentionSpec>())
    attention->score_scale = config.value("attention_multiplier", 1.0f);
  for (BlockSpec& block : spec.blocks) {
    for (BranchSpec& branch : block) branch.factor = config.value("residual_multiplier", 1.0f);
  }
  check_cache_windows(config, spec);
  return spec;
}

ModelSpec read_spec(const Config& config) {
  return with_scalars(config, read_llama_spec(config, {}));
}

ModelSpec read_spec_of_4(const Config& config) {
  if (const int64_t experts = config.integer("num_local_experts", 8); experts != 0)
    fail(ErrorCode::kUnsupported, "num_local_experts is {}, and experts are not supported",
         experts);
  const auto types = config.value("layers_block_type",
                                  config.value("layer_types", std::vector<std::string>{"mamba"}));
  for (const std::string& type : types) {
    if (type != "attention" && type != "full_attention")
      fail(ErrorCode::kUnsupported, "layer_types has '{:.80}', and Mamba2 is not supported", type);
  }
  const bool bias = config.value("attention_bias", false);
  ModelSpec spec =
      read_llama_style_spec(config, kDefaultsOf4, {.qkv_bias = bias, .output_bias = bias});
  require(std::ssize(types) == spec.layers(), "layer_types has {} entries for {} layers",
          types.size(), spec.layers());
  if (config.value<std::string>("position_embedding_type", "") != "rope") {
    for (AttentionSpec* attention : spec.mixers<AttentionSpec>()) attention->rope.reset();
  }
  return with_scalars(config, spec);
}

float score_scale_of(const ModelSpec& spec) {
  return spec.mixers<AttentionSpec>().front()->score_scale.value_or(1);
}

void write_scalars(const ModelSpec& spec, ConfigWriter& config) {
  config.set_real("embedding_multiplier", spec.embedding_factor);
  config.set_real("logits_scaling", spec.logit_divisor);
  config.set_real("attention_multiplier", score_scale_of(spec));
  config.set_real("residual_multiplier", spec.blocks.front().front().factor);
}

void write_config(const ModelSpec& spec, ConfigWriter& config) {
  write_llama_config(spec, config);
  write_scalars(spec, config);
}

void write_config_of_4(const ModelSpec& spec, ConfigWriter& config) {
  write_llama_style_config(spec, config, kDefaultsOf4);
  write_scalars(spec, config);
  config.set("attention_bias", spec.mixers<AttentionSpec>().front()->qkv_bias);
  config.set("position_embedding_type", spec.main_rope() ? "rope" : "nope");
  config.set("layer_types", Json::array_t(spec.layers(), "attention"));
  config.set("num_local_experts", 0);
  config.set("num_experts_per_tok", 0);
  config.set("mamba_n_heads", 1);  // transformers insists that it divides a width, used or not.
}

GgufForm::Numbers gguf_keys(const ModelSpec& spec) {
  if (!spec.main_rope())
    fail(ErrorCode::kUnsupported,
         "a Granite without RoPE is not written as GGUF; compressed-tensors takes it");
  return {{"embedding_scale", spec.embedding_factor},
          {"logit_scale", spec.logit_divisor},
          {"attention.scale", score_scale_of(spec)},
          {"residual_scale", spec.blocks.front().front().factor}};
}

void read_gguf_keys(const GgufForm::Lookup& lookup, Json& config) {
  if (lookup("rope.scaling.finetuned") == 0)  // Here it says whether there is any RoPE.
    fail(ErrorCode::kUnsupported, "granite.rope.scaling.finetuned = 0 is not supported");
  const auto scalar = [&](const char* key, float if_unset) {
    const float value = lookup(key).value_or(0);
    return value == 0 ? if_unset : value;
  };
  config["embedding_multiplier"] = scalar("embedding_scale", 1);
  config["logits_scaling"] = scalar("logit_scale", 1);
  config["residual_multiplier"] = scalar("residual_scale", 1);
  config["attention_multiplier"] =
      scalar("attention.scale", 1 / std::sqrt(config["head_dim"].get<float>()));
}

constexpr GgufForm kInGguf = {.architecture = "granite",
                              .interleaves_heads = true,
                              .own_keys = gguf_keys,
                              .read_own_keys = read_gguf_keys};

}  // namespace
}  // namespace granite

const Family kGranite = {granite::read_spec, drop_rotary_buffers};
const Interchange kGraniteInterchange = {"GraniteForCausalLM", granite::write_config,
                                         granite::kInGguf};
const Family kGranite4 = {granite::read_spec_of_4, drop_rotary_buffers, granite::kStoredNamesOf4};
const Interchange kGranite4Interchange = {"GraniteMoeHybridForCausalLM", granite::write_config_of_4,
                                          granite::kInGguf};

}  // namespace ingot::runtime
