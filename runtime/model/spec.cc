#include "runtime/model/spec.h"

#include <array>
#include <bit>
#include <cmath>

#include "core/error.h"
#include "core/io/limits.h"

namespace ingot::runtime {
namespace {

void check_extent(std::string_view what, int64_t value, int64_t limit = limits::kExtent) {
  require(value >= 1 && value <= limit, "the {} must be 1 to {}, not {}", what, limit, value);
}

void check_factor(std::string_view what, float value) {
  require(std::isnormal(value) && value > 0, "{} cannot be {}", what, value);
}

void check_mixer(const AttentionSpec& attention) {
  check_extent("number of heads", attention.heads);
  check_extent("number of key heads", attention.kv_heads);
  check_extent("head size", attention.head_size);
  require(attention.heads % attention.kv_heads == 0, "{} heads cannot share {} key heads",
          attention.heads, attention.kv_heads);
  require(attention.window >= 0, "a window cannot be {}", attention.window);
  check_factor("the scale of attention's scores", attention.score_scale.value_or(1));
  if (!attention.rope) return;
  const auto& [theta, scaling, partial] = *attention.rope;
  const int64_t rotated = attention.rope->rotated(attention.head_size);
  require(partial >= 0 && partial < attention.head_size, "RoPE cannot rotate {} of {} values",
          partial, attention.head_size);
  require(rotated % 2 == 0, "rotary positions need an even head size, not {}", rotated);
  const int64_t listed = scaling.kind == RopeScaling::Kind::kLong ? rotated / 2 : 0;
  require(
      std::ssize(scaling.short_divisors) == listed && std::ssize(scaling.long_divisors) == listed,
      "RoPE's short_factor and long_factor must each have {} entries", listed);
  require(partial == 0 || scaling.growth == 0, "partial RoPE cannot have a llama_4_scaling_beta");
  check_factor("rope_theta", theta);
  scaling.check();
  require(scaling.kind != RopeScaling::Kind::kYarn || theta > 1,
          "YaRN needs a rope_theta above 1, not {}", theta);
}

void check_mixer(const MlpSpec& mlp) {
  check_extent("MLP width", mlp.width);
  if (!mlp.hadamard || std::has_single_bit(static_cast<uint64_t>(mlp.width))) return;
  fail(
      ErrorCode::kUnsupported,
      "SpinQuant's Hadamard transform is supported for an MLP width that is a power of two, not {}",
      mlp.width);
}

void check_block(const BlockSpec& block) {
  std::array<int, std::variant_size_v<decltype(BranchSpec::mixer)>> counts = {};
  bool attends = false;
  for (const BranchSpec& branch : block) {
    require(++counts.at(branch.mixer.index()) == 1, "a block has two mixers of one kind");
    attends = attends || std::holds_alternative<AttentionSpec>(branch.mixer);
    check_factor("a branch's factor", branch.factor);
    std::visit([](const auto& mixer) { check_mixer(mixer); }, branch.mixer);
  }
  require(attends, "a block has no attention");
}

}  // namespace

std::optional<RopeSpec> ModelSpec::main_rope() const {
  std::optional<RopeSpec> first;
  for (const AttentionSpec* attention : mixers<AttentionSpec>()) {
    if (attention->rope && attention->window == 0) return attention->rope;
    if (!first) first = attention->rope;
  }
  return first;
}

void ModelSpec::check() const {
  check_extent("vocabulary size", vocabulary);
  check_extent("hidden size", width);
  check_extent("number of layers", layers(), limits::kLayers);
  check_extent("number of positions", max_positions, limits::kContext);
  require(std::isfinite(norm_epsilon) && norm_epsilon >= 0, "the norm's epsilon cannot be {}",
          norm_epsilon);
  check_factor("the embedding's factor", embedding_factor);
  check_factor("the logits' divisor", logit_divisor);
  for (const BlockSpec& block : blocks) check_block(block);
}

std::vector<BlockSpec> repeated_blocks(int64_t layers, const AttentionSpec& attention,
                                       const MlpSpec& mlp) {
  check_extent("number of layers", layers, limits::kLayers);
  return std::vector<BlockSpec>(layers, BlockSpec{{attention}, {mlp}});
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
  attention_output_norm = block + "self_attn.output_norm";
  mlp_output_norm = block + "mlp.output_norm";
}

}  // namespace ingot::runtime
