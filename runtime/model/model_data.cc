#include "runtime/model/model_data.h"

#include <algorithm>
#include <set>

#include "core/error.h"

namespace ingot::runtime {

void ModelData::check() const {
  std::set<std::string> expected;
  const auto expect = [&](const std::string& name, const Shape& shape) -> const Weight& {
    const auto found = parameters.find(name);
    if (found == parameters.end()) fail(ErrorCode::kCorrupt, "tensor {} is missing", name);
    const Weight& weight = found->second;
    if (weight.shape() != shape) {
      fail(ErrorCode::kCorrupt, "tensor {} has the shape {}, but the configuration calls for {}",
           name, to_string(weight.shape()), to_string(shape));
    }
    if (weight.dense() != nullptr && !is_float(weight.dense()->dtype())) {
      fail(ErrorCode::kUnsupported, "tensor {} is {}, not f32, bf16 or f16", name,
           name_of(weight.dense()->dtype()));
    }
    expected.insert(name);
    return weight;
  };
  for (const LayerSpec& layer : layers_of(info.spec)) {
    if (expect(layer.weight_name, layer.shape).packed() != nullptr &&
        (layer.kind == LayerKind::kGate || layer.kind == LayerKind::kConvolution ||
         layer.kind == LayerKind::kDistanceBias))
      fail(ErrorCode::kUnsupported, "tensor {} is quantized, and must be in float",
           layer.weight_name);
    if (layer.has_bias) expect(layer.name + ".bias", {layer.shape[0]});
    if (const std::string scales = layer.name + ".input_scales";
        layer.multiplies() && parameters.contains(scales)) {
      expect(scales, {layer.shape[1]});
    }
  }
  for (const auto& [name, weight] : parameters) {
    if (!expected.contains(name)) fail(ErrorCode::kCorrupt, "unexpected tensor {}", name);
  }
  for (const auto& [name, grids] : activations) {
    for (const auto& grid : {grids.inputs, grids.outputs}) {
      if (grid) with_subject(name, [&] { check_activation_spec(*grid); });
    }
  }
  require(info.kv_types.size() == 1 || std::ssize(info.kv_types) == info.spec.layers(),
          "{} KV cache types do not fit {} blocks", info.kv_types.size(), info.spec.layers());
  for (const DType type : info.kv_types)
    require(KvLayer::holds(type), "no KV cache holds {}", name_of(type));
}

bool ModelData::is_quantized() const {
  return !activations.empty() || std::ranges::any_of(parameters, [](auto& named) {
    return named.second.packed() != nullptr;
  });
}

double ModelData::quantized_share() const {
  double all = 0;
  double packed = 0;
  for (const auto& [name, weight] : parameters) {
    const auto count = static_cast<double>(weight.rows() * weight.columns());
    all += count;
    if (weight.packed() != nullptr) packed += count;
  }
  return packed / all;
}

int64_t ModelData::byte_size() const {
  int64_t bytes = 0;
  for (const auto& [name, weight] : parameters) bytes += weight.byte_size();
  return bytes;
}

void ModelData::release_pages() const {
  for (const auto& [name, weight] : parameters) {
    if (weight.dense() != nullptr) weight.dense()->release_pages();
  }
}

ModelData ModelData::with_float_type(DType type) const {
  ModelData converted = *this;
  for (auto& [name, weight] : converted.parameters) {
    if (weight.dense() != nullptr && weight.shape().size() == 2) weight = weight.dense()->to(type);
  }
  return converted;
}

Graph with_scalars(Graph graph, const ModelData& model) {
  for (Segment& segment : graph.segments) {
    auto* scale = std::get_if<op::Scale>(&segment.nodes.back().op);
    if (scale != nullptr && scale->layer >= 0)
      model.parameters.at(graph.layers[scale->layer].weight_name).read_rows(0, 1, &scale->factor);
  }
  return graph;
}

}  // namespace ingot::runtime
