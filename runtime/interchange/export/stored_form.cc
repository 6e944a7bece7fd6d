#include "runtime/interchange/export/stored_form.h"

#include <algorithm>
#include <map>

#include "runtime/model/family.h"
#include "runtime/model/stored_layers.h"

namespace ingot::exporting {
namespace {

using runtime::LayerKind;
using runtime::LayerSpec;
using runtime::StoredLayerSpec;

[[noreturn]] void refuse(const StoredLayerSpec& layer, std::string_view reason) {
  fail(ErrorCode::kUnsupported, "transformers stacks {} with its neighbours as {}, but {}",
       layer.parts.front().name, layer.whole.name, reason);
}

std::vector<std::byte> bytes_of(const StreamedTensor& tensor) {
  std::vector<std::byte> bytes;
  tensor.write([&](std::span<const std::byte> piece) {
    bytes.insert(bytes.end(), piece.begin(), piece.end());
  });
  return bytes;
}

// Moves out a layer's tensors, by the last part of their names.
StreamedTensors take(StreamedTensors& tensors, const std::string& layer) {
  const std::string prefix = layer + ".";
  StreamedTensors taken;
  for (auto at = tensors.lower_bound(prefix); at != tensors.end() && at->first.starts_with(prefix);
       at = tensors.erase(at))
    taken[at->first.substr(prefix.size())] = std::move(at->second);
  return taken;
}

void append(const StoredLayerSpec& layer, const std::string& kind, const StreamedTensor& below,
            StreamedTensor& above) {
  if (kind == "weight_shape") {
    above = streamed(Tensor::from<int64_t>(layer.whole.shape, {2}));
  } else if (kind.starts_with("input_") || kind == "weight_global_scale") {
    if (bytes_of(above) != bytes_of(below))
      refuse(layer, format("their {} differs; use a scheme that has none, such as w4a8", kind));
  } else {
    if (above.dtype != below.dtype) refuse(layer, "they have different types");
    above.shape[0] += below.shape[0];
    above.write = [first = above.write, second = below.write](const ByteSink& sink) {
      first(sink);
      second(sink);
    };
  }
}

void check_alike(const runtime::ModelData& model, const StoredLayerSpec& layer,
                 const std::map<std::string, Json>& schemes) {
  for (const LayerSpec& part : layer.parts) {
    if (schemes.at(part.name) != schemes.at(layer.parts.front().name))
      refuse(layer, "their grids differ; give them the same rule");
    const PackedMatrix* matrix = model.parameters.at(part.weight_name).packed();
    if (matrix != nullptr && &part != &layer.parts.back() && matrix->spec().group_rows > 1 &&
        matrix->rows() % matrix->spec().group_rows != 0)
      refuse(layer, "their rows are not whole blocks; use --scheme fp8");
  }
}

// In `preferred` if that holds them all, so that a model of one type keeps it.
void subtract_one_from_gains(const runtime::ModelData& model, DType preferred,
                             StreamedTensors& tensors) {
  std::map<std::string, Tensor> gains;
  bool is_exact = true;
  for (const LayerSpec& layer : runtime::norms_stored_less_one(model.info.spec)) {
    Tensor& values = gains[layer.weight_name] =
        model.parameters.at(layer.weight_name).dense()->to(DType::kF32).clone();
    for (float& value : values.values()) value -= 1;
    const Tensor narrowed = values.to(preferred).to(DType::kF32);
    is_exact = is_exact && std::ranges::equal(narrowed.values(), values.values());
  }
  for (const auto& [name, values] : gains)
    tensors[name] = streamed(is_exact ? values.to(preferred) : values);
}

std::string with_stored_end(std::string name, const runtime::ModelSpec& spec) {
  for (const auto& [theirs, ours] : runtime::interchange_of(spec.family).stored_ends) {
    if (name.ends_with(ours)) return name.replace(name.size() - ours.size(), ours.size(), theirs);
  }
  return name;
}

}  // namespace

void put_in_stored_form(const runtime::ModelData& model, StreamedTensors& tensors,
                        LayerSchemes& schemes) {
  subtract_one_from_gains(model, tensors.at(runtime::kEmbeddingName + ".weight").dtype, tensors);
  const std::map<std::string, Json> own_schemes(schemes.begin(), schemes.end());
  schemes.clear();
  StreamedTensors stored;
  for (const StoredLayerSpec& layer : runtime::stored_layers_of(model.info.spec)) {
    if (layer.whole.is_linear_module()) {
      check_alike(model, layer, own_schemes);
      schemes.emplace_back(layer.whole.name, own_schemes.at(layer.parts.front().name));
    }
    // vLLM knows LFM3's gate by its stored name, and transformers by Ingot's.
    if (layer.whole.kind == LayerKind::kGate && layer.whole.name != layer.parts.front().name)
      schemes.emplace_back(layer.parts.front().name, Json());
    for (const LayerSpec& part : layer.parts) {
      for (auto& [kind, tensor] : take(tensors, part.name)) {
        if (part.kind == LayerKind::kConvolution && kind == "weight")
          tensor.shape = {part.shape[0], 1, part.shape[1]};
        const auto [above, is_first] = stored.emplace(
            with_stored_end(format("{}.{}", layer.whole.name, kind), model.info.spec), tensor);
        if (!is_first) append(layer, kind, tensor, above->second);
      }
    }
  }
  tensors = std::move(stored);
}

}  // namespace ingot::exporting
