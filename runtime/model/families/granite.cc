// IBM's Granite is Llama with four scalars: on the embeddings, the scores, each branch and the
// logits.

#include "runtime/model/common_keys.h"
#include "runtime/model/families/llama_style.h"

namespace ingot::runtime {
namespace {

ModelSpec read_spec(const Config& config) {
  ModelSpec spec = read_llama_spec(config, {});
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

float score_scale_of(const ModelSpec& spec) {
  return spec.mixers<AttentionSpec>().front()->score_scale.value_or(1);
}

void write_config(const ModelSpec& spec, ConfigWriter& config) {
  write_llama_config(spec, config);
  config.set_real("embedding_multiplier", spec.embedding_factor);
  config.set_real("logits_scaling", spec.logit_divisor);
  config.set_real("attention_multiplier", score_scale_of(spec));
  config.set_real("residual_multiplier", spec.blocks.front().front().factor);
}

GgufForm::Numbers gguf_keys(const ModelSpec& spec) {
  return {{"embedding_scale", spec.embedding_factor},
          {"logit_scale", spec.logit_divisor},
          {"attention.scale", score_scale_of(spec)},
          {"residual_scale", spec.blocks.front().front().factor}};
}

}  // namespace

const Family kGranite = {
    "GraniteForCausalLM",
    read_spec,
    write_config,
    drop_rotary_buffers,
    {.architecture = "granite", .interleaves_heads = true, .own_keys = gguf_keys}};

}  // namespace ingot::runtime
