#include "runtime/interchange/export/differences.h"

#include <algorithm>

#include "core/error.h"

namespace ingot::exporting {
namespace {

std::string grid_text(const std::optional<QuantSpec>& grid) {
  return grid ? to_string(*grid) : "float";
}

runtime::ActivationGrids grids_of(const runtime::ModelData& model, const std::string& layer) {
  const auto found = model.activations.find(layer);
  return found == model.activations.end() ? runtime::ActivationGrids() : found->second;
}

}  // namespace

void Notes::add(const std::string& text, const std::string& layer) {
  if (const auto found = std::ranges::find(notes_, text, &Note::text); found != notes_.end()) {
    ++found->layers;
  } else {
    notes_.push_back({text, layer, 1});
  }
}

std::vector<std::string> Notes::lines() const {
  std::vector<std::string> lines;
  for (const auto& [text, first_layer, layers] : notes_) {
    const std::string others = layers > 1 ? format(" and {} more", layers - 1) : "";
    lines.push_back(first_layer.empty() ? text + "."
                                        : format("{} ({}{}).", text, first_layer, others));
  }
  return lines;
}

std::optional<QuantSpec> input_grid(const runtime::ModelData& model, const std::string& layer) {
  return grids_of(model, layer).inputs;
}

void refuse_smoothing(const runtime::ModelData& model, const std::string& layer,
                      std::string_view format_name) {
  if (!model.parameters.contains(layer + ".input_scales")) return;
  // One int8 range for a whole tensor does badly without smoothing, whatever the method.
  const std::optional<QuantSpec> inputs = input_grid(model, layer);
  const bool needs_it = inputs && inputs->format == NumberFormat::kInt8 && inputs->is_calibrated();
  fail(ErrorCode::kUnsupported,
       "{} has no place for the input scales of smoothquant and awq; the nearest that it holds is "
       "{}",
       format_name, needs_it ? "--scheme int8dq" : "the same scheme with --method gptq");
}

void note_activations(const runtime::ModelData& model, const std::string& layer,
                      const std::optional<QuantSpec>& their_inputs, Notes& notes) {
  const auto compare = [&](std::string_view side, const std::string& ours,
                           const std::string& theirs) {
    if (ours == theirs) return;
    notes.add(format("Activations will differ: {} are {} here, and {} there", side, ours, theirs),
              layer);
  };
  const runtime::ActivationGrids grids = grids_of(model, layer);
  compare("inputs", grid_text(grids.inputs), grid_text(their_inputs));
  compare("outputs", grid_text(grids.outputs), grid_text(std::nullopt));
}

void note_kv_cache(const runtime::ModelInfo& info, Notes& notes) {
  if (std::ranges::all_of(info.kv_types, is_float)) return;
  notes.add(
      "Activations will differ: the KV cache has 8 bits here, and is the runtime's own there");
}

}  // namespace ingot::exporting
