#include "runtime/interchange/export/compressed_model.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "runtime/interchange/export/architecture.h"
#include "runtime/interchange/export/compressed_layer.h"
#include "runtime/interchange/export/float_tensors.h"
#include "runtime/interchange/export/stored_form.h"
#include "runtime/interchange/export/stored_grids.h"
#include "runtime/model/stored_layers.h"

namespace ingot::exporting {
namespace {

using runtime::LayerKind;
using runtime::LayerSpec;
using runtime::ModelData;

constexpr std::string_view kFormatName = "compressed-tensors";

Json quantization_config(const LayerSchemes& schemes) {
  std::map<Json, std::vector<std::string>> groups;  // The layers that have each scheme.
  std::vector<std::string> ignored;
  for (const auto& [layer, scheme] : schemes)
    (scheme.is_null() ? ignored : groups[scheme]).push_back(layer);
  if (groups.empty()) return {};
  Json config = {
      {"quant_method", kFormatName}, {"quantization_status", "compressed"}, {"ignore", ignored}};
  std::set<std::string> formats;
  for (const auto& [scheme, layers] : groups) {
    Json& group = config["config_groups"][format("group_{}", config["config_groups"].size())];
    group = scheme;
    group["targets"] = groups.size() == 1 ? Json::array({"Linear"}) : Json(layers);
    formats.insert(scheme.at("format").get<std::string>());
  }
  config["format"] = formats.size() == 1 ? *formats.begin() : "mixed-precision";
  return config;
}

bool has_grid(const ModelData& model, NumberFormat format) {
  return std::ranges::any_of(model.parameters, [&](const auto& named) {
    return named.second.packed() != nullptr && named.second.packed()->spec().format == format;
  });
}

// transformers rounds every tensor to this type, scales too.
DType type_to_load_in(const StreamedTensors& tensors) {
  std::set<DType> types;
  for (const auto& [name, tensor] : tensors) {
    if (is_float(tensor.dtype)) types.insert(tensor.dtype);
  }
  return types.size() == 1 ? *types.begin() : DType::kF32;
}

// The largest number that divides the rows of each quantized linear layer that has whole blocks.
int64_t common_row_divisor(const ModelData& model, const std::vector<LayerSpec>& layers) {
  int64_t divisor = 0;
  for (const LayerSpec& layer : layers) {
    const Weight& weight = model.parameters.at(layer.weight_name);
    if (layer.kind == LayerKind::kLinear && weight.packed() != nullptr &&
        weight.columns() % kBlockColumns == 0) {
      divisor = std::gcd(divisor, weight.columns());
    }
  }
  return divisor;
}

CompressedModel compress_gpt2(const ModelData& model, Notes& notes) {
  for (const LayerSpec& layer : runtime::layers_of(model.info.spec)) {
    with_subject(layer.name, [&] { refuse_smoothing(model, layer.name, kFormatName); });
    note_activations(model, layer.name, std::nullopt, notes);
  }
  if (model.quantized_share() > 0) {
    notes.add(
        "The library cannot compress GPT-2's Conv1D layers, so the quantized values are "
        "stored as f32; GGUF keeps them small");
  }
  StreamedTensors tensors = gpt2_tensors(model);
  const DType dtype = type_to_load_in(tensors);
  return {std::move(tensors), Json(), dtype};
}

}  // namespace

CompressedModel compress_model(const ModelData& model, bool joins_layers, Notes& notes) {
  if (config_of(model.info.spec)["model_type"] == "gpt2") return compress_gpt2(model, notes);
  const std::vector<LayerSpec> layers = runtime::layers_of(model.info.spec);
  // A family that stacks layers joins them for any reader.
  joins_layers = joins_layers || runtime::stored_layers_of(model.info.spec).size() < layers.size();
  const int64_t divisor = common_row_divisor(model, layers);
  const std::map<std::string, QuantSpec> grids = stored_grids(model, joins_layers);
  StreamedTensors tensors;
  LayerSchemes schemes;
  const auto add = [&](const LayerSpec& layer) {
    const Weight& weight = model.parameters.at(layer.weight_name);
    std::optional<QuantSpec> their_inputs;
    if (layer.kind == LayerKind::kLinear && weight.packed() != nullptr) {
      const QuantSpec& stored = grids.at(layer.name);
      CompressedLayer compressed =
          compress_layer(weight, stored, input_grid(model, layer.name), divisor);
      if (stored.format != weight.packed()->spec().format) {
        notes.add(
            format("Codes are stored in more bits than they need, as the export has 4 or 8{}; "
                   "--scheme w4a8 makes a smaller folder",
                   joins_layers ? ", and one width for the layers that vLLM joins" : ""),
            layer.name);
      }
      for (auto& [part, tensor] : compressed.tensors)
        tensors[format("{}.{}", layer.name, part)] = std::move(tensor);
      schemes.emplace_back(layer.name, compressed.scheme);
      their_inputs = compressed.inputs;
    } else {
      if (layer.is_linear_module()) schemes.emplace_back(layer.name, Json());
      // Readers expect floats in the embedding and the head, and can only tie the two then.
      const bool is_new = tensors.emplace(layer.weight_name, float_tensor(weight)).second;
      if (is_new && weight.packed() != nullptr) {
        notes.add(R"(The quantized values of embeddings and the head are stored as f32; a recipe )"
                  R"(that gives them weights: "none" makes a smaller folder)",
                  layer.name);
      }
    }
    if (const std::string bias = layer.name + ".bias"; layer.has_bias)
      tensors[bias] = float_tensor(model.parameters.at(bias));
    refuse_smoothing(model, layer.name, kFormatName);
    note_activations(model, layer.name, their_inputs, notes);
  };
  for (const LayerSpec& layer : layers) with_subject(layer.name, [&] { add(layer); });
  put_in_stored_form(model, tensors, schemes);
  const Json config = quantization_config(schemes);

  DType dtype = type_to_load_in(tensors);
  if (!config.is_null() && has_grid(model, NumberFormat::kE2m1)) {
    dtype = DType::kBf16;
    notes.add(
        "The library unpacks 4-bit floats only to bf16, so the model loads in that type, "
        "which rounds some values");
  }
  return {std::move(tensors), config, dtype};
}

}  // namespace ingot::exporting
