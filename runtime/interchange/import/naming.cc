#include "runtime/interchange/import/naming.h"

#include <algorithm>
#include <array>
#include <ranges>
#include <string>
#include <utility>

#include "core/error.h"
#include "runtime/model/multimodal.h"

namespace ingot::importing {
namespace {

using Replacement = std::pair<std::string_view, std::string_view>;

// What PyTorch puts into names for compiling, sharding and recomputing, at any depth.
constexpr auto kWrappers = std::to_array<std::string_view>(
    {"_checkpoint_wrapped_module", "_fpw_module", "_fsdp_wrapped_module", "_orig_mod", "module"});

// The outermost layers of a model, in any naming, and what transformers puts before each.
constexpr auto kOutermost = std::to_array<Replacement>({
    {"embed_tokens", "model."},
    {"embed_tokens_per_layer", "model."},
    {"per_layer_model_projection", "model."},
    {"per_layer_projection_norm", "model."},
    {"embedding_norm", "model."},
    {"layers", "model."},
    {"norm", "model."},
    {"rotary_emb", "model."},
    {"wte", "transformer."},
    {"wpe", "transformer."},
    {"h", "transformer."},
    {"ln_f", "transformer."},
    {"lm_head", ""},
    {"tok_embeddings", ""},
    {"output", ""},
    {"rope", ""},
});

constexpr auto kTensorSubclass = std::to_array<Replacement>({
    {".weight.original_weight_tensor.tensor_impl.int_data", ".weight"},
    {".weight.original_weight_tensor.tensor_impl.scale", ".scales"},
    {".weight.original_weight_tensor.tensor_impl.zero_point", ".zeros"},
});

constexpr auto kOuterLayers = std::to_array<Replacement>({
    {"^tok_embeddings.", "^model.embed_tokens."},
    {"^output.", "^lm_head."},
});

constexpr auto kMetaLayers = std::to_array<Replacement>({
    {".attention.wq.", ".self_attn.q_proj."},
    {".attention.wk.", ".self_attn.k_proj."},
    {".attention.wv.", ".self_attn.v_proj."},
    {".attention.wo.", ".self_attn.o_proj."},
    {".attention.q_norm_fn.", ".self_attn.q_norm."},
    {".attention.k_norm_fn.", ".self_attn.k_norm."},
    {".feed_forward.w1.", ".mlp.gate_proj."},
    {".feed_forward.w2.", ".mlp.down_proj."},
    {".feed_forward.w3.", ".mlp.up_proj."},
    {".attention_norm.", ".input_layernorm."},
    {".ffn_norm.", ".post_attention_layernorm."},
});

constexpr auto kTorchtuneLayers = std::to_array<Replacement>({
    {"norm.scale", "norm.weight"},
    {".attn.output_proj.", ".attn.o_proj."},
    {".attn.", ".self_attn."},
    {".mlp.w1.", ".mlp.gate_proj."},
    {".mlp.w2.", ".mlp.down_proj."},
    {".mlp.w3.", ".mlp.up_proj."},
    {".sa_norm.", ".input_layernorm."},
    {".mlp_norm.", ".post_attention_layernorm."},
});

void add(TensorMap& tensors, const std::string& name, Tensor tensor) {
  if (!tensors.emplace(name, std::move(tensor)).second)
    fail(ErrorCode::kCorrupt, "two tensors stand for {}", name);
}

// Makes each replacement in turn, in every name. A ^ stands for the name's start.
TensorMap replaced(TensorMap tensors, std::span<const Replacement> replacements) {
  TensorMap result;
  for (auto& [stored, tensor] : tensors) {
    std::string name = "^" + stored;
    for (const auto& [from, to] : replacements) {
      for (size_t at = name.find(from); at != std::string::npos;
           at = name.find(from, at + to.size()))
        name.replace(at, from.size(), to);
    }
    add(result, name.substr(1), std::move(tensor));
  }
  return result;
}

}  // namespace

std::string unwrapped(std::string_view name) {
  std::string result;
  bool is_inside = false;
  for (const auto range : std::views::split(name, '.')) {
    const std::string_view part(range.begin(), range.end());
    if (std::ranges::count(kWrappers, part) > 0) continue;
    const auto* outermost = std::ranges::find(kOutermost, part, &Replacement::first);
    if (!is_inside && outermost != kOutermost.end()) {
      is_inside = true;
      result = outermost->second;
    }
    // transformers loads LFM3's gate under another name than checkpoints have, and adapters take
    // that.
    result.append(part == "g_proj" ? "gate_proj" : part) += '.';
  }
  return result.substr(0, result.size() - 1);
}

bool is_beside_the_model(std::string_view name) {
  const std::string dotted = format(".{}", name);
  return runtime::is_of_other_tower(name) || dotted.find(".v_head.") != std::string::npos ||
         dotted.find(".value_head.") != std::string::npos;
}

TensorMap unwrapped(TensorMap tensors) {
  TensorMap result;
  for (auto& [name, tensor] : tensors) {
    if (!is_beside_the_model(name)) add(result, unwrapped(name), std::move(tensor));
  }
  return replaced(std::move(result), kTensorSubclass);
}

std::vector<std::string> spellings_of(std::string_view layer) {
  std::vector<std::string> names = {
      std::string(layer), format("language_model.{}", layer),
      format("model.language_model.{}", layer.substr(layer.find('.') + 1))};
  for (size_t i = 0, count = names.size(); layer.ends_with(".self_attn.gate_proj") && i < count;
       ++i)
    names.push_back(names[i].substr(0, names[i].rfind('.')) + ".g_proj");
  return names;
}

Naming naming_of(const TensorMap& tensors) {
  if (tensors.contains("model.norm.scale")) return Naming::kTorchtune;
  return tensors.contains("tok_embeddings.weight") ? Naming::kMeta : Naming::kHuggingFace;
}

TensorMap renamed(TensorMap tensors, Naming naming) {
  if (naming == Naming::kHuggingFace) return tensors;
  for (const char* buffer : {"rope.freqs", "rope.freqs_cos", "rope.freqs_sin"})
    tensors.erase(buffer);
  return replaced(
      replaced(std::move(tensors), kOuterLayers),
      naming == Naming::kMeta ? std::span<const Replacement>(kMetaLayers) : kTorchtuneLayers);
}

Tensor with_pairs_split(const Tensor& tensor, int64_t head_size) {
  if (tensor.rows() % head_size != 0) return tensor;  // Its shape is refused later, by name.
  Tensor result = Tensor::empty(tensor.dtype(), tensor.shape());
  const int64_t row_bytes = tensor.columns() * size_of(tensor.dtype());
  for (int64_t row = 0; row < tensor.rows(); ++row) {
    const int64_t in_head = row % head_size;
    const int64_t place = row - in_head + in_head % 2 * (head_size / 2) + in_head / 2;
    std::ranges::copy(tensor.bytes().subspan(row * row_bytes, row_bytes),
                      result.bytes().begin() + place * row_bytes);
  }
  tensor.release_pages();
  return result;
}

}  // namespace ingot::importing
