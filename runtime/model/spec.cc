#include "runtime/model/spec.h"

#include <bit>
#include <cmath>
#include <utility>

#include "core/error.h"
#include "core/io/limits.h"

namespace ingot::runtime {
namespace {

void check_extent(std::string_view what, int64_t value, int64_t limit = limits::kExtent) {
  require(value >= 1 && value <= limit, "the {} must be 1 to {}, not {}", what, limit, value);
}

}  // namespace

void ModelSpec::check() const {
  check_extent("vocabulary size", vocabulary);
  check_extent("hidden size", width);
  check_extent("MLP width", mlp_width);
  check_extent("number of layers", layers, limits::kLayers);
  check_extent("number of heads", heads);
  check_extent("number of key heads", kv_heads);
  check_extent("head size", head_size);
  check_extent("number of positions", max_positions, limits::kContext);
  if (mlp_hadamard && !std::has_single_bit(static_cast<uint64_t>(mlp_width))) {
    fail(ErrorCode::kUnsupported,
         "SpinQuant's Hadamard transform is supported for an MLP width that is a power of two, not "
         "{}",
         mlp_width);
  }
  require(heads % kv_heads == 0, "{} heads cannot share {} key heads", heads, kv_heads);
  require(positions != Positions::kRotary || head_size % 2 == 0,
          "rotary positions need an even head size, not {}", head_size);
  require(std::isfinite(rope_theta) && rope_theta > 0, "rope_theta cannot be {}", rope_theta);
  rope_scaling.check();
  require(rope_scaling.kind != RopeScaling::Kind::kYarn || rope_theta > 1,
          "YaRN needs a rope_theta above 1, not {}", rope_theta);
  require(windows.empty() || std::ssize(windows) == layers, "{} windows do not fit {} layers",
          windows.size(), layers);
  for (const int64_t window : windows) require(window >= 0, "a window cannot be {}", window);
  require(std::isfinite(norm_epsilon) && norm_epsilon >= 0, "the norm's epsilon cannot be {}",
          norm_epsilon);
}

BlockNames::BlockNames(int64_t index) {
  const std::string block = format("model.layers.{}.", index);
  attention_norm = block + "input_layernorm";
  query = block + "self_attn.q_proj";
  key = block + "self_attn.k_proj";
  value = block + "self_attn.v_proj";
  query_norm = block + "self_attn.q_norm";
  key_norm = block + "self_attn.k_norm";
  attention_output = block + "self_attn.o_proj";
  mlp_norm = block + "post_attention_layernorm";
  gate = block + "mlp.gate_proj";
  up = block + "mlp.up_proj";
  down = block + "mlp.down_proj";
}

std::vector<LayerSpec> layers_of(const ModelSpec& spec) {
  spec.check();
  std::vector<LayerSpec> layers;
  const auto add = [&](const std::string& name, LayerKind kind, Shape shape, bool bias = false) {
    layers.push_back({name, kind, std::move(shape), bias, name + ".weight"});
  };
  const auto add_norm = [&](const std::string& name, int64_t width) {
    add(name, LayerKind::kNorm, {width}, spec.norm == NormKind::kLayer);
  };
  const int64_t query_width = spec.heads * spec.head_size;
  const int64_t key_width = spec.kv_heads * spec.head_size;
  const auto linear = LayerKind::kLinear;

  add(kEmbeddingName, LayerKind::kEmbedding, {spec.vocabulary, spec.width});
  if (spec.positions == Positions::kLearned) {
    add(kPositionsName, LayerKind::kPositions, {spec.max_positions, spec.width});
  }
  for (int64_t i = 0; i < spec.layers; ++i) {
    const BlockNames names(i);
    add_norm(names.attention_norm, spec.width);
    add(names.query, linear, {query_width, spec.width}, spec.qkv_bias);
    add(names.key, linear, {key_width, spec.width}, spec.qkv_bias);
    add(names.value, linear, {key_width, spec.width}, spec.qkv_bias);
    if (spec.query_key_norm) {
      add_norm(names.query_norm, spec.head_size);
      add_norm(names.key_norm, spec.head_size);
    }
    add(names.attention_output, linear, {spec.width, query_width}, spec.attention_output_bias);
    add_norm(names.mlp_norm, spec.width);
    if (spec.gated_mlp) add(names.gate, linear, {spec.mlp_width, spec.width}, spec.mlp_bias);
    add(names.up, linear, {spec.mlp_width, spec.width}, spec.mlp_bias);
    add(names.down, linear, {spec.width, spec.mlp_width}, spec.mlp_bias);
  }
  add_norm(kFinalNormName, spec.width);
  add(kHeadName, LayerKind::kHead, {spec.vocabulary, spec.width});
  if (spec.tied_head) layers.back().weight_name = layers.front().weight_name;
  return layers;
}

}  // namespace ingot::runtime
