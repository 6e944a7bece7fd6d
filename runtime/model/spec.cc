#include "runtime/model/spec.h"

#include <array>
#include <bit>
#include <cmath>
#include <utility>

#include "core/error.h"
#include "core/io/limits.h"

namespace ingot::runtime {

const std::string kEmbeddingName = "model.embed_tokens";
const std::string kPositionsName = "model.embed_positions";
const std::string kFinalNormName = "model.norm";
const std::string kHeadName = "lm_head";
const std::string kLayerTableName = "model.embed_tokens_per_layer";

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
  require(scaling.turning_pairs >= 0 && scaling.turning_pairs < rotated / 2,
          "RoPE cannot turn {} of {} pairs", scaling.turning_pairs, rotated / 2);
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

void check_taps(int64_t taps) {
  require(taps >= 2 && taps <= limits::kTaps, "a convolution must have 2 to {} taps, not {}",
          limits::kTaps, taps);
}

void check_mixer(const ConvolutionSpec& convolution) { check_taps(convolution.taps); }

void check_mixer(const DeltaNetSpec& net) {
  check_taps(net.taps);
  const auto& [key_heads, value_heads, key_size, value_size] = net.shape;
  for (const int64_t extent : {key_heads, value_heads, key_size, value_size})
    check_extent("number or size of a delta net's heads", extent, limits::kDeltaExtent);
  require(value_heads % key_heads == 0, "{} heads cannot share {} key heads", value_heads,
          key_heads);
}

void check_mixer(const LayerInputSpec& input) {
  check_extent("width of a layer's input", input.width);
}

void check_block(const BlockSpec& block) {
  int mlps = 0;
  int inputs = 0;
  int others = 0;
  for (const BranchSpec& branch : block) {
    int& count = std::holds_alternative<MlpSpec>(branch.mixer)          ? mlps
                 : std::holds_alternative<LayerInputSpec>(branch.mixer) ? inputs
                                                                        : others;
    require(++count == 1, "a block has two mixers of one kind");
    require(!branch.scales_stream || &branch == &block.back(),
            "only a block's last branch can scale the stream");
    check_factor("a branch's factor", branch.factor);
    std::visit([](const auto& mixer) { check_mixer(mixer); }, branch.mixer);
  }
  require(others == 1, "a block has no attention, convolution or delta net");
}

void check_sharing(const ModelSpec& spec, int64_t block) {
  const AttentionSpec* own = spec.attention_of(block);
  if (own == nullptr || !own->shared_block) return;
  const int64_t other = *own->shared_block;
  const AttentionSpec* maker = other >= 0 && other < block ? spec.attention_of(other) : nullptr;
  require(maker != nullptr && !maker->shared_block && maker->kv_heads == own->kv_heads &&
              maker->head_size == own->head_size && maker->window == own->window,
          "block {} cannot share the keys and values of block {}", block, other);
}

constexpr auto kNamesInBlock = std::to_array<std::pair<std::string BlockNames::*, const char*>>({
    {&BlockNames::attention_norm, "input_layernorm"},
    {&BlockNames::query, "self_attn.q_proj"},
    {&BlockNames::key, "self_attn.k_proj"},
    {&BlockNames::value, "self_attn.v_proj"},
    {&BlockNames::query_norm, "self_attn.q_norm"},
    {&BlockNames::key_norm, "self_attn.k_norm"},
    {&BlockNames::attention_gate, "self_attn.g_proj"},
    {&BlockNames::attention_output, "self_attn.o_proj"},
    {&BlockNames::attention_output_norm, "self_attn.output_norm"},
    {&BlockNames::mlp_norm, "post_attention_layernorm"},
    {&BlockNames::gate, "mlp.gate_proj"},
    {&BlockNames::up, "mlp.up_proj"},
    {&BlockNames::down, "mlp.down_proj"},
    {&BlockNames::mlp_output_norm, "mlp.output_norm"},
    {&BlockNames::convolution_input, "conv.in_proj"},
    {&BlockNames::convolution, "conv.conv"},
    {&BlockNames::convolution_output, "conv.out_proj"},
    {&BlockNames::convolution_output_norm, "conv.output_norm"},
    {&BlockNames::delta_input, "linear_attn.in_proj_qkv"},
    {&BlockNames::delta_gate, "linear_attn.in_proj_z"},
    {&BlockNames::delta_strength, "linear_attn.in_proj_b"},
    {&BlockNames::delta_step, "linear_attn.in_proj_a"},
    {&BlockNames::delta_convolution, "linear_attn.conv1d"},
    {&BlockNames::delta_decay, "linear_attn.decay"},
    {&BlockNames::delta_norm, "linear_attn.norm"},
    {&BlockNames::delta_output, "linear_attn.out_proj"},
    {&BlockNames::delta_output_norm, "linear_attn.output_norm"},
    {&BlockNames::input_gate, "per_layer_input_gate"},
    {&BlockNames::input_output, "per_layer_projection"},
    {&BlockNames::input_output_norm, "post_per_layer_input_norm"},
    {&BlockNames::scalar, "layer_scalar"},
});

}  // namespace

const AttentionSpec* ModelSpec::attention_of(int64_t block) const {
  for (const BranchSpec& branch : blocks[block]) {
    if (const auto* attention = std::get_if<AttentionSpec>(&branch.mixer)) return attention;
  }
  return nullptr;
}

bool ModelSpec::is_shared(int64_t block) const {
  return std::ranges::count(mixers<AttentionSpec>(), block, &AttentionSpec::shared_block) > 0;
}

const AttentionSpec& ModelSpec::main_attention() const {
  const std::vector<const AttentionSpec*> all = mixers<AttentionSpec>();
  const AttentionSpec* first = all.at(0);
  for (const AttentionSpec* attention : all) {
    if (attention->rope && attention->window == 0) return *attention;
    if (attention->rope && !first->rope) first = attention;
  }
  return *first;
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
  require(!mixers<AttentionSpec>().empty(), "no block has attention");
  if (logit_cap != 0) check_factor("the logits' cap", logit_cap);
  for (int64_t block = 0; block < layers(); ++block) check_sharing(*this, block);
  const std::vector<const LayerInputSpec*> inputs = mixers<LayerInputSpec>();
  for (const LayerInputSpec* input : inputs) {
    require(input->width == inputs.front()->width, "the layers' inputs differ in width");
    check_extent("width of all layers' inputs", input->width * std::ssize(inputs));
  }
  if (encoder) check_encoder(*this, *encoder);
}

void ModelSpec::check_task(Task wanted) const {
  // By Task: what such a model does, and its verb.
  constexpr std::array kDeeds = {"generate text", "embed texts", "score texts", "label tokens"};
  constexpr std::array kVerbs = {"generate", "embed", "classify", "classify"};
  const auto own = static_cast<size_t>(task());
  const bool reranks = encoder && task() == Task::kClassify && encoder->labels.size() == 1;
  require(task() == wanted, "this {} model is made to {}, and cannot {}; use `{}`", family,
          kDeeds[own], kDeeds[static_cast<size_t>(wanted)], reranks ? "rerank" : kVerbs[own]);
}

std::vector<BlockSpec> repeated_blocks(int64_t layers, const AttentionSpec& attention,
                                       const MlpSpec& mlp) {
  check_extent("number of layers", layers, limits::kLayers);
  return std::vector<BlockSpec>(layers, BlockSpec{{attention}, {mlp}});
}

BlockNames::BlockNames(int64_t index) {
  const std::string block = format("model.layers.{}.", index);
  for (const auto& [member, name] : kNamesInBlock) this->*member = block + name;
}

}  // namespace ingot::runtime
