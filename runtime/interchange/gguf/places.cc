#include "runtime/interchange/gguf/places.h"

namespace ingot::gguf {

std::map<std::string, Place> places_of(const runtime::ModelSpec& spec,
                                       const runtime::GgufForm& form) {
  const bool fused = form.stacks_qkv;
  const int64_t interleaved =
      form.interleaves_heads ? spec.mixers<runtime::AttentionSpec>().front()->head_size : 0;
  std::map<std::string, Place> places = {{runtime::kEmbeddingName, {"token_embd"}},
                                         {runtime::kPositionsName, {"position_embd"}},
                                         {runtime::kFinalNormName, {"output_norm"}},
                                         {runtime::kHeadName, {"output"}}};
  for (int64_t i = 0; i < spec.layers(); ++i) {
    const runtime::BlockNames names(i);
    const std::string block = format("blk.{}.", i);
    places.insert({{names.attention_norm, {block + "attn_norm"}},
                   {names.query, {block + (fused ? "attn_qkv" : "attn_q"), interleaved}},
                   {names.key, {block + (fused ? "attn_qkv" : "attn_k"), interleaved}},
                   {names.value, {block + (fused ? "attn_qkv" : "attn_v")}},
                   {names.query_norm, {block + "attn_q_norm"}},
                   {names.key_norm, {block + "attn_k_norm"}},
                   {names.attention_output, {block + "attn_output"}},
                   {names.mlp_norm, {block + "ffn_norm"}},
                   {names.gate, {block + (form.stacks_mlp ? "ffn_up" : "ffn_gate")}},
                   {names.up, {block + "ffn_up"}},
                   {names.down, {block + "ffn_down"}},
                   {names.attention_output_norm, {block + "post_attention_norm"}},
                   {names.mlp_output_norm, {block + "post_ffw_norm"}}});
  }
  return places;
}

}  // namespace ingot::gguf
