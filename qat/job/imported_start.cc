#include "qat/job/imported_start.h"

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "core/error.h"
#include "ptq/grid_names.h"
#include "ptq/job/inputs.h"
#include "ptq/recipe.h"
#include "runtime/interchange/import/import.h"
#include "runtime/model/model_file.h"
#include "runtime/model/origin.h"

namespace ingot::qat {
namespace {

using runtime::LayerSpec;
using Grids = std::pair<std::string, std::string>;  // The names of a layer's weights and inputs.

// Empty, which leaves the preset's, for a grid that no recipe can name.
std::string name_for(const std::optional<QuantSpec>& grid,
                     std::optional<QuantSpec> (*grid_named)(std::string_view)) {
  if (!grid) return "none";
  try {
    grid_named(to_string(*grid));
    return to_string(*grid);
  } catch (const Error&) {
    return "";
  }
}

Grids grids_of(const runtime::ModelData& model, const LayerSpec& layer) {
  const PackedMatrix* weight = model.parameters.at(layer.weight_name).packed();
  const auto rounded = model.activations.find(layer.name);
  return {name_for(weight != nullptr ? std::optional(weight->spec()) : std::nullopt,
                   ptq::weight_grid_named),
          name_for(rounded != model.activations.end() ? rounded->second.inputs : std::nullopt,
                   ptq::activation_grid_named)};
}

// Training takes its grids from the start itself. The recipe serves the estimate of memory, and the
// plain rounding that the result is compared with.
ptq::Recipe recipe_of(const runtime::ModelData& model) {
  ptq::Recipe recipe;
  recipe.set_preset("w4a8");
  recipe.set_method("rtn");
  const auto add_rule = [&](const std::string& layers, const Grids& grids) {
    if (grids.first.empty()) return;
    ptq::Rule& rule = *recipe.add_rules();
    rule.set_layers(layers);
    rule.set_weights(grids.first);
    rule.set_inputs(grids.second);
  };
  std::vector<std::pair<std::string, Grids>> layers;
  std::map<Grids, int> counts;
  for (const LayerSpec& layer : runtime::layers_of(model.info.spec)) {
    if (layer.takes_grid())
      ++counts[layers.emplace_back(layer.name, grids_of(model, layer)).second];
  }
  const Grids usual =
      std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; })->first;
  add_rule("*", usual);
  for (const auto& [name, grids] : layers) {
    if (grids != usual) add_rule(name, grids);
  }
  if (model.info.kv_type(0) == DType::kF32) {
    ptq::Rule& rule = *recipe.add_rules();
    rule.set_layers("*.self_attn");
    rule.set_kv_cache("f32");
  }
  return recipe;
}

bool have_same_layers(const runtime::ModelSpec& first, const runtime::ModelSpec& second) {
  return std::ranges::equal(runtime::layers_of(first), runtime::layers_of(second),
                            [](const LayerSpec& ours, const LayerSpec& theirs) {
                              return ours.name == theirs.name && ours.shape == theirs.shape &&
                                     ours.has_bias == theirs.has_bias;
                            });
}

}  // namespace

runtime::ModelData read_start_file(const std::string& path, const ptq::Job& job) {
  if (!importing::is_importable(path)) return runtime::read_model_file(path, /*verify=*/true);
  ThreadPool threads(1);
  return ptq::read_model(path, job, threads).data();
}

bool adopt_description(const runtime::ModelData& original, runtime::ModelData& start) {
  if (!have_same_layers(start.info.spec, original.info.spec)) return false;
  runtime::ModelInfo info = original.info;
  info.spec.tied_head = start.info.spec.tied_head;
  info.scheme = start.info.scheme;
  info.kv_types = start.info.kv_types;
  info.origin_json = start.info.origin_json;
  runtime::add_to_origin(info, {{"quantized_elsewhere", true}});
  start.info = std::move(info);
  start.info.recipe = ptq::to_text(recipe_of(start));
  return true;
}

}  // namespace ingot::qat
