#include "ptq/outline.h"

#include <string>
#include <string_view>

#include "ptq/recipe.h"

namespace ingot::ptq {
namespace {

// Parsing and printing would lose the order of the keys, which numbers the tokens.
std::string without_whitespace(std::string_view json) {
  std::string result;
  bool in_string = false;
  bool is_escaped = false;
  for (const char byte : json) {
    if (in_string || std::string_view(" \t\r\n").find(byte) == std::string_view::npos)
      result += byte;
    if (byte == '"' && !is_escaped) in_string = !in_string;
    is_escaped = byte == '\\' && !is_escaped;
  }
  return result;
}

std::optional<QuantSpec> with_longest_scale(std::optional<QuantSpec> grid) {
  if (grid && (grid->is_calibrated() || grid->then_e4m3)) grid->tensor_scale = 1.2345678e-5f;
  return grid;
}

}  // namespace

runtime::ModelInfo planned_info(const runtime::ModelInfo& original, const Plan& plan) {
  runtime::ModelInfo info = original;
  info.scheme = plan.name;
  info.recipe = to_text(plan.recipe);
  info.kv_types = plan.kv_types;
  if (plan.recipe.size() != 0) {
    info.tokenizer_json = without_whitespace(info.tokenizer_json);
    info.tokenizer_tables = {};
    info.stores_tokenizer_tables = false;
  }
  return info;
}

runtime::ModelData outline_of(const runtime::ModelData& model, const Plan& plan,
                              bool widens_floats) {
  runtime::ModelData outline = {planned_info(model.info, plan)};
  for (const auto& [name, weight] : model.parameters) {
    if (!plan.layers.contains(name.substr(0, name.rfind(".weight"))))
      outline.parameters[name] = Tensor::empty(DType::kF32, weight.shape());
  }
  if (plan.unties_head) outline.info.spec.tied_head = false;
  for (const runtime::LayerSpec& layer : runtime::layers_of(model.info.spec)) {
    const auto planned = plan.layers.find(layer.name);
    if (planned == plan.layers.end()) continue;
    const auto& [weights, inputs, outputs, is_pinned] = planned->second;
    if (inputs || outputs)
      outline.activations[layer.name] = {with_longest_scale(inputs), with_longest_scale(outputs)};
    if (layer.kind == runtime::LayerKind::kHead && outline.info.spec.tied_head) continue;
    const DType type =
        widens_floats ? DType::kF32 : model.parameters.at(layer.weight_name).dense()->dtype();
    const auto grid = with_longest_scale(weights);
    outline.parameters[layer.name + ".weight"] =
        grid ? Weight(PackedMatrix::empty(*grid, layer.shape[0], layer.shape[1], nullptr))
             : Weight(Tensor::empty(type, layer.shape));
    if (grid && layer.kind == runtime::LayerKind::kLinear && !plan.method->solves_rows_apart)
      outline.parameters[layer.name + ".input_scales"] =
          Tensor::empty(DType::kF32, {layer.shape[1]});
  }
  return outline;
}

}  // namespace ingot::ptq
