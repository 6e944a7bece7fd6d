#include "runtime/interchange/export/vllm.h"

#include <map>
#include <string>
#include <vector>

#include "core/error.h"
#include "runtime/interchange/export/differences.h"
#include "runtime/interchange/export/stored_grids.h"

namespace ingot::exporting {
namespace {

[[noreturn]] void refuse(const std::string& layer, const std::string& reason,
                         std::string_view remedy) {
  fail(ErrorCode::kUnsupported,
       "{}: {}; {}, or add --target transformers if only that is to load it", layer, reason,
       remedy);
}

void check_joined(const runtime::ModelData& model, const std::map<std::string, QuantSpec>& stored,
                  const std::vector<std::string>& layers) {
  const auto grids_text = [&](const std::string& layer) -> std::string {
    if (!stored.contains(layer)) return "float";
    const std::optional<QuantSpec> inputs = input_grid(model, layer);
    return to_string(stored.at(layer)) + (inputs ? " x " + to_string(*inputs) : "");
  };
  const std::string& first = layers.front();
  const auto matrix = [&](const std::string& name) {
    return model.parameters.at(name + ".weight").packed();
  };
  for (const std::string& layer : layers) {
    if (grids_text(layer) != grids_text(first)) {
      refuse(layer,
             format("vLLM joins it with {} under one scheme, but it is {} and that one is {}",
                    first, grids_text(layer), grids_text(first)),
             "give them the same rule");
    }
    if (matrix(layer) == nullptr) continue;
    const QuantSpec& grid = matrix(layer)->spec();
    if (grid.scale_type == DType::kE4m3 &&
        grid.tensor_scale != matrix(first)->spec().tensor_scale) {
      refuse(layer,
             format("vLLM keeps one nvfp4 tensor scale for it and {}, and theirs differ", first),
             "quantize the model again, which gives them one");
    }
    if (grid.group_rows > 1 && layer != layers.back() &&
        matrix(layer)->rows() % grid.group_rows != 0) {
      refuse(layer,
             format("vLLM joins it with {}, and its {} rows are not whole blocks of {}",
                    layers.back(), matrix(layer)->rows(), grid.group_rows),
             "use --scheme fp8");
    }
  }
}

void check_inputs(const runtime::ModelData& model, const std::string& layer) {
  const PackedMatrix* matrix = model.parameters.at(layer + ".weight").packed();
  const std::optional<QuantSpec> inputs = input_grid(model, layer);
  if (matrix == nullptr || matrix->spec().scale_type != DType::kE8m0 ||
      (inputs && inputs->scale_type == DType::kE8m0))
    return;
  refuse(layer,
         "on Blackwell GPUs vLLM rounds the inputs of mxfp4 weights to 4 bits, which this model "
         "was not made for",
         "use --scheme fp4 or int4");
}

}  // namespace

void check_for_vllm(const runtime::ModelData& model) {
  if (model.info.spec.family == "gpt2") return;  // It is exported in float.
  const std::map<std::string, QuantSpec> stored = stored_grids(model, /*joins_layers=*/true);
  for (const runtime::LinearGroup& group : runtime::graph_of(model.info.spec).linear_groups()) {
    if (group.names.front() == runtime::kHeadName) continue;
    check_joined(model, stored, group.names);
    check_inputs(model, group.names.front());
  }
}

}  // namespace ingot::exporting
