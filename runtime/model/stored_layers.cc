#include "runtime/model/stored_layers.h"

#include <map>
#include <string>
#include <utility>

#include "runtime/model/family.h"

namespace ingot::runtime {
namespace {

// Moves one of a stored layer's parameters to its parts in `ours`.
void split(const StoredLayerSpec& layer, const char* suffix, const Shape& shape, CutRows cut,
           ModelData& stored, ModelData& ours) {
  const std::string name = layer.whole.name + suffix;
  const auto node = stored.parameters.extract(name);
  if (node.empty()) fail(ErrorCode::kCorrupt, "tensor {} is missing", name);
  const Weight& whole = node.mapped();
  if (whole.shape() != shape) {
    fail(ErrorCode::kCorrupt, "tensor {} has the shape {}, but the configuration calls for {}",
         name, to_string(whole.shape()), to_string(shape));
  }
  for (int64_t first = 0; const LayerSpec& part : layer.parts) {
    ours.parameters[part.name + suffix] = cut(whole, first, part.shape[0]);
    first += part.shape[0];
  }
}

// In f32, as transformers adds it.
void add_one_to_gains(ModelData& model) {
  for (const LayerSpec& layer : norms_stored_less_one(model.info.spec)) {
    const auto found = model.parameters.find(layer.weight_name);
    if (found == model.parameters.end()) continue;
    const Tensor& stored = *found->second.dense();
    if (!is_float(stored.dtype())) continue;
    Tensor gains = stored.to(DType::kF32).clone();
    for (float& gain : gains.values()) gain += 1;
    found->second = gains;
  }
}

// Checkpoints may hold the layers that would make such a block's keys and values.
void drop_unused_keys(ModelData& model) {
  for (int64_t block = 0; block < model.info.spec.layers(); ++block) {
    const AttentionSpec* attention = model.info.spec.attention_of(block);
    if (attention == nullptr || !attention->shared_block) continue;
    for (const char letter : {'k', 'v'}) {
      const std::string start = format("model.layers.{}.self_attn.{}_", block, letter);
      std::erase_if(model.parameters, [&](auto& named) { return named.first.starts_with(start); });
    }
  }
}

}  // namespace

std::vector<LayerSpec> norms_stored_less_one(const ModelSpec& spec) {
  std::vector<LayerSpec> norms;
  if (!family_named(spec.family).stores_gains_less_one) return norms;
  for (const LayerSpec& layer : layers_of(spec)) {
    if (layer.kind == LayerKind::kNorm && !layer.name.ends_with(".linear_attn.norm"))
      norms.push_back(layer);
  }
  return norms;
}

std::vector<StoredLayerSpec> stored_layers_of(const ModelSpec& spec) {
  std::map<std::string, std::string> stored_names;  // By our own.
  for (int64_t block = 0; block < spec.layers(); ++block) {
    const BlockNames names(block);
    for (const auto& [name, parts] : family_named(spec.family).stored_names) {
      for (const auto part : parts) {
        if (part != nullptr) stored_names[names.*part] = format("model.layers.{}.{}", block, name);
      }
    }
  }
  std::vector<StoredLayerSpec> stored;
  for (const LayerSpec& layer : layers_of(spec)) {
    LayerSpec whole = layer;
    if (const auto found = stored_names.find(layer.name); found != stored_names.end()) {
      whole.name = found->second;
      whole.weight_name = whole.name + ".weight";
    }
    // The graph lists the parts of a stack together, and from the top.
    if (!stored.empty() && stored.back().whole.name == whole.name) {
      stored.back().whole.shape[0] += layer.shape[0];
    } else {
      stored.push_back({std::move(whole)});
    }
    stored.back().parts.push_back(layer);
  }
  return stored;
}

void split_stored_layers(ModelData& model, CutRows cut) {
  // Apart at first, since one layer's stored name may be another's own.
  ModelData ours;
  for (const StoredLayerSpec& layer : stored_layers_of(model.info.spec)) {
    const LayerSpec& whole = layer.whole;
    if (whole.name == layer.parts.front().name) continue;
    // MLX stores Granite 4's matrices under the names of their parts.
    if (whole.multiplies() && !model.parameters.contains(whole.weight_name) &&
        model.parameters.contains(layer.parts.front().weight_name))
      continue;
    split(layer, ".weight", whole.shape, cut, model, ours);
    if (whole.has_bias) split(layer, ".bias", {whole.shape[0]}, cut, model, ours);
    const auto grids = model.activations.extract(whole.name);
    if (grids.empty()) continue;
    for (const LayerSpec& part : layer.parts) model.activations[part.name] = grids.mapped();
  }
  model.parameters.merge(ours.parameters);
  if (!ours.parameters.empty())
    fail(ErrorCode::kCorrupt, "two tensors stand for {}", ours.parameters.begin()->first);
  add_one_to_gains(model);
  drop_unused_keys(model);
}

}  // namespace ingot::runtime
