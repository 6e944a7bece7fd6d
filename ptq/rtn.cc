#include "ptq/rtn.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "core/error.h"

namespace ingot::ptq {

using runtime::LayerKind;

runtime::ModelData round_to_nearest(const runtime::ModelData& model, const Scheme& scheme,
                                    ThreadPool& threads, const Progress& progress) {
  model.check();
  require(!model.is_quantized(), "the model is quantized already; start from the float model");
  runtime::ModelData result = model;
  result.info.scheme = scheme.name;
  result.info.kv_type = scheme.kv_type;
  const std::vector<runtime::LayerSpec> layers = runtime::layers_of(model.info.spec);
  int64_t done = 0;
  for (const runtime::LayerSpec& layer : layers) {
    const LayerScheme& grids = layer.kind == LayerKind::kLinear ? scheme.linear : scheme.head;
    if (layer.multiplies()) result.input_grids[layer.name] = grids.inputs;
    // A tied head finds the embedding packed.
    Weight& weight = result.parameters.at(layer.weight_name);
    if ((layer.multiplies() || layer.kind == LayerKind::kEmbedding) && weight.dense() != nullptr) {
      weight = with_subject(layer.name, [&] {
        return PackedMatrix::quantize(*weight.dense(), grids.weights, threads);
      });
    }
    if (progress) progress(++done, std::ssize(layers));
  }
  for (auto& [name, weight] : result.parameters) {
    if (weight.dense() == nullptr) continue;
    weight = weight.dense()->to(DType::kF32);
    if (!std::ranges::all_of(weight.dense()->values(), [](float x) { return std::isfinite(x); })) {
      fail(ErrorCode::kNumeric, "{} holds a NaN or an infinity", name);
    }
  }
  return result;
}

}  // namespace ingot::ptq
