#include "qat/checkpoint.h"
#include "runtime/model/model_file.h"
#include "tools/cli/commands.h"
#include "tools/cli/inputs.h"
#include "tools/cli/outputs.h"

namespace ingot::cli {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kManyRows = 512;

// "int4/32 x int8/32" gives the grids of the weights and of the inputs.
std::string scheme_text(const runtime::ModelData& model, const runtime::LayerSpec& layer) {
  const Weight& weight = model.parameters.at(layer.weight_name);
  if (weight.dense() != nullptr) return std::string(name_of(weight.dense()->dtype()));
  const std::string weights = to_string(weight.packed()->spec());
  return layer.multiplies() ? weights + " x " + to_string(model.input_grids.at(layer.name))
                            : weights;
}

Json describe(const runtime::ModelData& model, const runtime::LayerSpec& layer, Backend& backend) {
  const bool tied = layer.weight_name != layer.name + ".weight";
  Json json = {{"name", layer.name},
               {"shape", layer.shape},
               {"scheme", scheme_text(model, layer)},
               {"bytes", tied ? 0 : model.parameters.at(layer.weight_name).byte_size()},
               {"kernel", "lookup"}};
  if (tied) json["tied_to"] = runtime::kEmbeddingName;
  if (layer.multiplies()) {
    const LinearWeights weights = runtime::linear_weights(model, layer.name);
    json["kernel"] = backend.kernel_name(weights, 1);
    json["prefill_kernel"] = backend.kernel_name(weights, kManyRows);
  }
  return json;
}

std::string line_of(const Json& layer) {
  std::string kernels = layer["kernel"];
  if (const std::string prefill = layer.value("prefill_kernel", kernels); prefill != kernels) {
    kernels += ", " + prefill;
  }
  return format("{:34} {:14} {:19} {:>9}  {}\n", layer["name"].get<std::string>(),
                to_string(layer["shape"].get<Shape>()), layer["scheme"].get<std::string>(),
                layer.contains("tied_to") ? "tied" : size_text(layer["bytes"]), kernels);
}

}  // namespace

Report run_inspect(const CommonFlags& common, bool verify) {
  const std::shared_ptr<Backend> backend = cpu::make_backend(common.cpu);
  const fs::path path = locate_model(common.model);
  const bool is_file = !fs::is_directory(path);
  require(!verify || is_file || qat::is_checkpoint(path),
          "--verify needs an .ingot file or a checkpoint; {} has no checksums", common.model);
  // Reading a checkpoint always verifies it.
  const runtime::ModelData model = is_file ? runtime::read_model_file(path, verify)
                                           : load_model(path, backend->threads()).data();
  const runtime::ModelSpec& spec = model.info.spec;
  const std::string scheme = model.is_quantized() ? model.info.scheme : "float";
  const int64_t bytes = is_file ? static_cast<int64_t>(fs::file_size(path)) : model.byte_size();

  Report report = {{{"family", spec.family},
                    {"scheme", scheme},
                    {"kv_type", name_of(model.info.kv_type)},
                    {"max_context", spec.max_positions},
                    {"bytes", bytes},
                    {"verified", verify}},
                   format("{:34} {:14} {:19} {:>9}  {}\n", "layer", "shape", "weights x inputs",
                          "size", "kernel")};
  for (const runtime::LayerSpec& layer : runtime::layers_of(spec)) {
    if (layer.kind == runtime::LayerKind::kNorm) continue;
    report.json["layers"].push_back(describe(model, layer, *backend));
    report.text += line_of(report.json["layers"].back());
  }
  report.text += format("\n{}, {}, {}; {} KV cache, up to {} tokens.{}\n", spec.family, scheme,
                        size_text(bytes), name_of(model.info.kv_type), spec.max_positions,
                        verify ? " Every checksum matches." : "");
  return report;
}

}  // namespace ingot::cli
