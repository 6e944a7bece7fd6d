#pragma once

// Models for the tests of both formats.

#include <cmath>
#include <string>
#include <vector>

#include "core/tensor_testing.h"
#include "core/testing.h"
#include "runtime/model/hugging_face.h"

namespace ingot::testing {

inline runtime::ModelData tiny_model(const std::string& name) {
  return runtime::read_hugging_face_folder("testdata/" + name);
}

// New random parameters, for a spec that a test has changed.
inline runtime::ModelData refilled(runtime::ModelData model) {
  model.parameters.clear();
  uint64_t seed = 0;
  for (const runtime::LayerSpec& layer : runtime::layers_of(model.info.spec)) {
    model.parameters[layer.weight_name] = random_tensor(layer.shape, ++seed);
    if (layer.has_bias)
      model.parameters[layer.name + ".bias"] = random_tensor({layer.shape[0]}, ++seed);
  }
  return model;
}

// A tiny model whose rows are whole blocks of every format.
inline runtime::ModelData wide_model(const std::string& name) {
  runtime::ModelData model = tiny_model(name);
  runtime::ModelSpec& spec = model.info.spec;
  spec.width = 128;
  if (spec.family.starts_with("gemma")) spec.embedding_factor = std::sqrt(128.0f);
  for (runtime::AttentionSpec* attention : spec.mixers<runtime::AttentionSpec>()) {
    attention->kv_heads = attention->kv_heads == attention->heads ? 4 : 2;
    attention->heads = 4;
    attention->head_size = 32;
  }
  for (runtime::MlpSpec* mlp : spec.mixers<runtime::MlpSpec>()) mlp->width = 192;
  for (runtime::LayerInputSpec* input : spec.mixers<runtime::LayerInputSpec>()) input->width = 32;
  return refilled(model);
}

inline void pack(runtime::ModelData& model, const std::string& name, const QuantSpec& grid) {
  ThreadPool threads(1);
  Weight& weight = model.parameters.at(name);
  if (weight.dense() != nullptr) weight = PackedMatrix::quantize(*weight.dense(), grid, threads);
}

// Rounds every matrix that is still in float. Calibrated inputs get a range of 4.
inline runtime::ModelData rounded(runtime::ModelData model, const std::string& preset) {
  const Scheme scheme = Scheme::preset(preset);
  for (const runtime::LayerSpec& layer : runtime::layers_of(model.info.spec)) {
    if (!layer.takes_grid()) continue;
    const LayerScheme& grids =
        layer.kind == runtime::LayerKind::kLinear ? scheme.linear : scheme.head;
    pack(model, layer.weight_name, grids.weights);
    if (layer.multiplies() && grids.inputs) {
      model.activations[layer.name].inputs =
          grids.inputs->is_calibrated() ? grids.inputs->fitted_to(4) : *grids.inputs;
    }
  }
  return model;
}

// What Ingot itself computes with.
inline std::vector<float> values_of(const runtime::ModelData& model, const std::string& name) {
  const Weight& weight = model.parameters.at(name);
  std::vector<float> values(weight.rows() * weight.columns());
  weight.read_rows(0, weight.rows(), values.data());
  return values;
}

}  // namespace ingot::testing
