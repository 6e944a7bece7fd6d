#include "runtime/interchange/export/architecture.h"

#include "core/error.h"

namespace ingot::exporting {
namespace {

using runtime::ModelSpec;

bool is_gpt2(const ModelSpec& spec) {
  return spec.positions == runtime::Positions::kLearned && spec.norm == NormKind::kLayer &&
         spec.activation != Activation::kSilu && !spec.gated_mlp && !spec.query_key_norm &&
         spec.qkv_bias && spec.attention_output_bias && spec.mlp_bias && spec.windows.empty() &&
         spec.kv_heads == spec.heads && spec.heads * spec.head_size == spec.width;
}

bool is_llama_style(const ModelSpec& spec) {
  return spec.positions == runtime::Positions::kRotary && spec.norm == NormKind::kRms &&
         spec.gated_mlp;
}

}  // namespace

Architecture architecture_of(const ModelSpec& spec) {
  if (spec.mlp_hadamard)
    fail(ErrorCode::kUnsupported,
         "neither llama.cpp nor transformers has SpinQuant's Hadamard transform");
  if (is_gpt2(spec)) return Architecture::kGpt2;
  if (is_llama_style(spec)) {
    const bool biases_agree = spec.qkv_bias == spec.attention_output_bias;
    if (spec.query_key_norm) {
      if (biases_agree && !spec.mlp_bias) return Architecture::kQwen3;
    } else if (biases_agree) {
      return Architecture::kLlama;
    } else if (spec.qkv_bias && !spec.mlp_bias) {
      return Architecture::kQwen2;
    }
  }
  fail(ErrorCode::kUnsupported,
       "this {} model's mix of positions, norms, biases and MLP is none of GPT-2's, Llama's, "
       "Qwen2's or Qwen3's, so no other runtime has a graph for it",
       spec.family);
}

}  // namespace ingot::exporting
