#include "runtime/interchange/gguf/places.h"

namespace ingot::gguf {
namespace {

void add_delta_net(const DeltaShape& shape, const runtime::BlockNames& names,
                   const std::string& block, std::map<std::string, Place>& places) {
  const ValueHeads single = {0, 1, shape.key_heads, shape.group()};
  const ValueHeads whole = {0, shape.value_size, shape.key_heads, shape.group()};
  const ValueHeads last = {shape.value_column(0), shape.value_size, shape.key_heads, shape.group()};
  places.insert({{names.delta_input, {.name = block + "attn_qkv", .rows = last}},
                 {names.delta_gate, {.name = block + "attn_gate", .rows = whole}},
                 {names.delta_strength, {.name = block + "ssm_beta", .rows = single}},
                 {names.delta_step, {.name = block + "ssm_alpha", .rows = single}},
                 {names.delta_convolution, {.name = block + "ssm_conv1d", .rows = last}},
                 {names.delta_decay, {.name = block + "ssm", .rows = single, .is_decay = true}},
                 {names.delta_norm, {block + "ssm_norm"}},
                 {names.delta_output, {.name = block + "ssm_out", .columns = whole}},
                 {names.delta_output_norm, {block + "post_attention_norm"}}});
}

}  // namespace

std::map<std::string, Place> places_of(const runtime::ModelSpec& spec,
                                       const runtime::GgufForm& form) {
  const bool fused = form.stacks_qkv;
  const int64_t interleaved =
      form.interleaves_heads ? spec.mixers<runtime::AttentionSpec>().front()->head_size : 0;
  std::map<std::string, Place> places = {{runtime::kEmbeddingName, {"token_embd"}},
                                         {runtime::kPositionsName, {"position_embd"}},
                                         {runtime::kFinalNormName, {std::string(form.final_norm)}},
                                         {runtime::kHeadName, {"output"}},
                                         {runtime::kLayerTableName, {"per_layer_token_embd"}},
                                         {runtime::kLayerProjectionName, {"per_layer_model_proj"}},
                                         {runtime::kLayerNormName, {"per_layer_proj_norm"}}};
  for (int64_t i = 0; i < spec.layers(); ++i) {
    const runtime::BlockNames names(i);
    const std::string block = format("blk.{}.", i);
    places.insert({{names.attention_norm, {block + "attn_norm"}},
                   {names.query, {block + (fused ? "attn_qkv" : "attn_q"), interleaved}},
                   {names.key, {block + (fused ? "attn_qkv" : "attn_k"), interleaved}},
                   {names.value, {block + (fused ? "attn_qkv" : "attn_v")}},
                   {names.query_norm, {block + "attn_q_norm"}},
                   {names.key_norm, {block + "attn_k_norm"}},
                   {names.attention_gate, {block + "attn_gate"}},
                   {names.convolution_input, {block + "shortconv.in_proj"}},
                   {names.convolution, {block + "shortconv.conv"}},
                   {names.convolution_output, {block + "shortconv.out_proj"}},
                   {names.convolution_output_norm, {block + "post_attention_norm"}},
                   {names.attention_output, {block + "attn_output"}},
                   {names.mlp_norm, {block + std::string(form.mlp_norm)}},
                   {names.gate, {block + (form.stacks_mlp ? "ffn_up" : "ffn_gate")}},
                   {names.up, {block + "ffn_up"}},
                   {names.down, {block + "ffn_down"}},
                   {names.attention_output_norm, {block + "post_attention_norm"}},
                   {names.mlp_output_norm, {block + "post_ffw_norm"}},
                   {names.input_gate, {block + "inp_gate"}},
                   {names.input_output, {block + "proj"}},
                   {names.input_output_norm, {block + "post_norm"}},
                   {names.scalar, {block + "layer_output_scale"}}});
    for (const runtime::BranchSpec& branch : spec.blocks[i]) {
      if (const auto* net = std::get_if<runtime::DeltaNetSpec>(&branch.mixer))
        add_delta_net(net->shape, names, block, places);
    }
  }
  return places;
}

std::map<std::string, Place> places_of(const runtime::ModelSpec& spec) {
  if (!spec.encoder || !spec.encoder->sees_ahead)
    return places_of(spec, runtime::interchange_of(spec.family).gguf);
  const bool is_modern = !spec.encoder->post_norm;
  std::map<std::string, Place> places =
      places_of(spec, {.stacks_qkv = is_modern, .stacks_mlp = is_modern});
  places[runtime::kTypesName] = {"token_types"};
  places[runtime::kEmbeddingNormName] = {"token_embd_norm"};
  places[runtime::kPoolerName] = {"cls"};
  places[format("{}_norm", runtime::kPoolerName)] = {"cls.norm"};
  places[runtime::kClassifierName] = {"cls.output"};
  for (int64_t i = 0; i < spec.layers(); ++i) {
    const runtime::BlockNames names(i);
    places[names.attention_output_norm] = {format("blk.{}.attn_output_norm", i)};
    places[names.mlp_output_norm] = {format("blk.{}.layer_output_norm", i)};
  }
  return places;
}

}  // namespace ingot::gguf
