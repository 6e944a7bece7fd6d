#include "ptq/job/budget.h"

#include <algorithm>
#include <map>

#include "core/cluster/exchange.h"
#include "ptq/job/outputs.h"
#include "ptq/report/layer_text.h"
#include "ptq/taped_model.h"
#include "runtime/interchange/export/export.h"

namespace ingot::ptq {
namespace {

// Such as "61% nl4/32/s8, 39% int5/32/s8".
std::string shares_text(const runtime::ModelData& model, const Recipe& recipe) {
  std::map<std::string, int64_t> counts;
  int64_t total = 0;
  for (const Rule& rule : recipe.mix()) {
    const auto found = model.parameters.find(rule.layers() + ".weight");
    if (found == model.parameters.end()) continue;  // A tied head.
    counts[rule.weights()] += found->second.dense()->size();
    total += found->second.dense()->size();
  }
  std::string text;
  for (const auto& [grid, count] : counts) {
    text += format("{}{:.1f}% {}", text.empty() ? "" : ", ",
                   100.0 * static_cast<double>(count) / static_cast<double>(total),
                   grid == "none" ? "float" : grid);
  }
  return text;
}

// GGUF has no quantized type for other widths.
bool has_whole_blocks(const runtime::ModelSpec& spec) {
  return std::ranges::all_of(runtime::layers_of(spec), [](const runtime::LayerSpec& layer) {
    return !layer.multiplies() || layer.shape[1] % kBlockColumns == 0;
  });
}

}  // namespace

std::optional<MixSearch> mix_search_for(const runtime::ModelData& model, Recipe recipe,
                                        const OutputFile& file, bool has_open_grids) {
  const runtime::ModelSpec& spec = model.info.spec;
  // The default mix is chosen for the speed of decoding, which an encoder does not do.
  if (has_open_grids && !spec.encoder && recipe.method() == "gptq" && has_gradients(spec) &&
      has_whole_blocks(spec))
    return MixSearch(model, recipe, file);
  // A mix goes with the target that it was chosen for.
  if (file.is_gguf && has_budget(recipe) && !is_for_gguf(recipe)) {
    recipe.set_target("gguf");
    recipe.clear_mix();
  }
  if (!awaits_mix(recipe)) {
    check_within_budget(model, plan_of(recipe, spec), file);
    return std::nullopt;
  }
  require(has_gradients(spec),
          "a size or bits need gradients, which SpinQuant's Hadamard transform lacks");
  return MixSearch(model, recipe, file);
}

std::optional<Mix> measure_layers(const runtime::ModelData& model, const Plan& plan,
                                  const std::optional<MixSearch>& search, TrainingBackend& backend,
                                  const Job& job, QuantizeOptions& options) {
  if (options.curvature || (!search && !needs_curvature(model, plan))) return std::nullopt;
  QuantizeOptions measuring = options;
  measuring.progress = job.progress("gradients");
  options.curvature = curvature_for(model, plan, backend, measuring, search.has_value(),
                                    search ? search->input_grids() : std::span<const QuantSpec>());
  measuring.progress = nullptr;  // Ends that task.
  if (!search) return std::nullopt;
  Mix mix = search->best(*options.curvature, backend.forward().threads());
  require(mix.recipe.ParseFromString(
              gather_bytes(*options.mesh.all, mix.recipe.SerializeAsString()).front()),
          "rank 0's mix cannot be read");
  job.note(format("Of the weights, the mix has {}.", shares_text(model, mix.recipe)));
  return mix;
}

report::MixFigures mix_figures(const Mix& mix, const runtime::ModelData& result, double kl) {
  const auto megabytes = [](int64_t bytes) { return static_cast<double>(bytes) / 1e6; };
  report::MixFigures figures = {.measured = {megabytes(mix.chosen.bytes), kl}};
  for (const Mix::Point& point : mix.curve)
    figures.predicted.push_back({megabytes(point.bytes), point.kl});
  for (const runtime::LayerSpec& layer : runtime::layers_of(result.info.spec)) {
    if (!layer.takes_grid()) continue;
    if (layer.kind == runtime::LayerKind::kHead && result.info.spec.tied_head) continue;
    figures.names.push_back(layer.name);
    figures.bits_per_weight.push_back(
        report::bits_per_weight(result.parameters.at(layer.weight_name)));
  }
  return figures;
}

void check_fits_gguf(const Recipe& recipe, const std::string& output,
                     const std::function<runtime::ModelData()>& rounded) {
  if (!names_gguf(output) && !is_for_gguf(recipe)) return;
  require(
      method_named(recipe.method()).solves_rows_apart,
      "GGUF has no place for the input scales of {}; the nearest that it holds is --method gptq",
      recipe.method());
  exporting::check_gguf(rounded());
}

}  // namespace ingot::ptq
