#include <algorithm>
#include <utility>

#include "core/io/limits.h"
#include "runtime/model/common_keys.h"
#include "runtime/model/family.h"

namespace ingot::runtime {
namespace gpt2 {
namespace {

ModelSpec read_spec(const Config& config) {
  config.expect("scale_attn_weights", true);
  config.expect("scale_attn_by_inverse_layer_idx", false);
  config.expect("add_cross_attention", false);
  // Each size has a second name, which wins in transformers if both are there.
  const auto size = [&](const char* key, const char* alias, int64_t fallback) {
    return config.integer(config.has(alias) ? alias : key, fallback);
  };
  const int64_t width = size("n_embd", "hidden_size", 768);
  const int64_t heads = size("n_head", "num_attention_heads", 12);
  require(heads > 0 && width % heads == 0, "n_head = {} does not divide n_embd = {}", heads, width);
  const AttentionSpec attention = {.heads = heads,
                                   .kv_heads = heads,
                                   .head_size = width / heads,
                                   .qkv_bias = true,
                                   .output_bias = true};
  const MlpSpec mlp = {
      .width = config.integer("n_inner", 4 * std::clamp<int64_t>(width, 0, INT32_MAX)),
      .activation = config.activation("activation_function", "gelu_new"),
      .gated = false,
      .bias = true};
  ModelSpec spec = {
      .vocabulary = config.integer("vocab_size", 50257),
      .width = width,
      .max_positions = size("n_positions", "max_position_embeddings", 1024),
      .learned_positions = true,
      .norm = NormKind::kLayer,
      .norm_epsilon = config.value("layer_norm_epsilon", 1e-5f),
      .tied_head = config.value("tie_word_embeddings", true),
      .blocks = repeated_blocks(size("n_layer", "num_hidden_layers", 12), attention, mlp)};
  check_cache_windows(config, spec);
  return spec;
}

void write_config(const ModelSpec& spec, ConfigWriter& config) {
  const MlpSpec& mlp = *spec.mixers<MlpSpec>().front();
  config.set("n_embd", spec.width);
  config.set("n_inner", mlp.width);
  config.set("n_layer", spec.layers());
  config.set("n_head", spec.mixers<AttentionSpec>().front()->heads);
  config.set("n_positions", spec.max_positions);
  config.set_real("layer_norm_epsilon", spec.norm_epsilon);
  config.set_activation("activation_function", mlp.activation, "gelu_new");
}

TensorMap rename(TensorMap stored) {
  constexpr std::string_view kPrefix = "transformer.";
  TensorMap tensors;
  for (auto& [name, tensor] : stored) {
    // The causal masks. The dot keeps c_attn.bias out of it.
    if (name.ends_with(".attn.bias") || name.ends_with(".attn.masked_bias")) continue;
    tensors[name.substr(name.starts_with(kPrefix) ? kPrefix.size() : 0)] = std::move(tensor);
  }
  // Moves a layer to one or more others, each of which takes an equal share of its outputs.
  const auto move = [&](const std::string& from, std::initializer_list<std::string> to) {
    for (const char* part : {".weight", ".bias"}) {
      const auto node = tensors.extract(from + part);
      if (node.empty()) continue;
      // Within a block, matrices are Conv1D weights, stored as [inputs, outputs].
      const bool transposed = from.starts_with("h.") && node.mapped().shape().size() == 2;
      const Tensor whole = transposed ? node.mapped().transposed() : node.mapped();
      if (transposed) node.mapped().release_pages();
      const int64_t share = whole.rows() / std::ssize(to);
      require(whole.rows() % std::ssize(to) == 0, "tensor {} does not split evenly", node.key());
      for (int64_t i = 0; i < std::ssize(to); ++i) {
        tensors[to.begin()[i] + part] = whole.slice_rows(i * share, share);
      }
    }
  };
  move("wte", {kEmbeddingName});
  move("wpe", {kPositionsName});
  move("ln_f", {kFinalNormName});
  // An adapter's tensors need not begin with the first block.
  const auto has_blocks_left = [&] {
    const auto first = tensors.lower_bound("h.");
    return first != tensors.end() && first->first.starts_with("h.");
  };
  for (int64_t i = 0; i < limits::kLayers && has_blocks_left(); ++i) {
    const std::string block = format("h.{}.", i);
    const BlockNames names(i);
    move(block + "ln_1", {names.attention_norm});
    move(block + "attn.c_attn", {names.query, names.key, names.value});
    move(block + "attn.c_proj", {names.attention_output});
    move(block + "ln_2", {names.mlp_norm});
    move(block + "mlp.c_fc", {names.up});
    move(block + "mlp.c_proj", {names.down});
  }
  return tensors;
}

}  // namespace
}  // namespace gpt2

const Family kGpt2 = {gpt2::read_spec, gpt2::rename};
const Interchange kGpt2Interchange = {
    "GPT2LMHeadModel",
    gpt2::write_config,
    {.architecture = "gpt2", .activation = Activation::kGeluTanh, .stacks_qkv = true}};

}  // namespace ingot::runtime
