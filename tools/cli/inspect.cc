#include <set>

#include "ptq/job/inputs.h"
#include "ptq/recipe.h"
#include "ptq/report/layer_text.h"
#include "qat/checkpoint.h"
#include "qat/job/open_model.h"
#include "runtime/interchange/import/import.h"
#include "runtime/model/encoder_json.h"
#include "runtime/model/health.h"
#include "runtime/model/identity.h"
#include "runtime/model/model_file.h"
#include "runtime/model/origin.h"
#include "tools/cli/commands.h"
#include "tools/cli/report_text.h"

namespace ingot::cli {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kManyRows = 512;

Json describe(const runtime::ModelData& model, const runtime::LayerSpec& layer, Backend& backend) {
  const bool tied = layer.weight_name != layer.name + ".weight";
  LinearWeights weights = runtime::linear_weights(model, layer.name);
  if (model.info.spec.encoder) weights.fixed_order = true;  // As Encoder runs it.
  Json json = {{"name", layer.name},
               {"shape", layer.shape},
               {"scheme", report::scheme_text(weights)},
               {"bits_per_weight", report::bits_per_weight(weights.weight)},
               {"bytes", tied ? 0 : weights.weight.byte_size()},
               {"kernel", "lookup"}};
  if (tied) json["tied_to"] = runtime::kEmbeddingName;
  if (layer.kind == runtime::LayerKind::kConvolution) json["kernel"] = "convolution";
  if (layer.kind == runtime::LayerKind::kDistanceBias) json["kernel"] = "attention";
  if (layer.kind == runtime::LayerKind::kScalar) json["kernel"] = "scale";
  if (layer.is_linear_module()) {
    json["kernel"] = backend.kernel_name(weights, 1);
    json["prefill_kernel"] = backend.kernel_name(weights, kManyRows);
  }
  return json;
}

std::string kv_text(const runtime::ModelInfo& info) {
  std::string text;
  for (const DType type : std::set(info.kv_types.begin(), info.kv_types.end())) {
    text += format("{}{}", text.empty() ? "" : " and ",
                   type == DType::kI8     ? "int8"
                   : type == DType::kE4m3 ? "fp8"
                                          : name_of(type));
  }
  return text;
}

std::string line_of(const Json& layer) {
  std::string kernels = layer["kernel"];
  if (const std::string prefill = layer.value("prefill_kernel", kernels); prefill != kernels) {
    kernels += ", " + prefill;
  }
  return format("{:34} {:14} {:29} {:5.2f} {:>9}  {}\n", layer["name"].get<std::string>(),
                to_string(layer["shape"].get<Shape>()), layer["scheme"].get<std::string>(),
                layer["bits_per_weight"].get<double>(),
                layer.contains("tied_to") ? "tied" : size_text(layer["bytes"]), kernels);
}

void describe_text(const runtime::ModelInfo& info, Report& report) {
  const runtime::GenerationDefaults& generation = info.generation;
  report.json.update({{"stop_tokens", generation.stop_tokens},
                      {"special_tokens", info.special_tokens},
                      {"has_chat_template", !info.chat_template.empty()}});
  report.text +=
      format("It has {} chat template, and its stop tokens are {}.\n",
             info.chat_template.empty() ? "no" : "a", Json(generation.stop_tokens).dump());
}

void describe_encoder(const runtime::ModelSpec& spec, const runtime::EncoderSpec& encoder,
                      Report& report) {
  const Json& json = report.json["encoder"] = runtime::json_of(encoder);
  report.text += format("Its task is to {}, with the pooling '{}'. It cuts a text at {} tokens.\n",
                        json["task"].get<std::string>(), json["pooling"].get<std::string>(),
                        encoder.max_tokens != 0 ? encoder.max_tokens : spec.max_positions);
  for (const char* key : {"labels", "prompts"}) {
    if (!json[key].empty()) report.text += format("Its {} are {}.\n", key, json[key].dump());
  }
}

std::string training_text(const Json& run) {
  const std::string train = run.value("train", "all");
  std::string data = "the model's own text";
  if (run.contains("data")) {
    const Json& facts = run["data"];
    const auto records = facts.value<int64_t>("records", 0);
    data = format("{} of {} tokens (checksum {})",
                  records > 0 ? format("{} records", records) : "a text",
                  facts.value<int64_t>("tokens", 0), facts.value("xxh3", ""));
  }
  return format("Then {} for {} steps, training {}, on {}.\n",
                run.value("loss", "") == "ce" ? "fine-tuned with QAT" : "distilled with QAT",
                run.value<int64_t>("steps", 0),
                train == "lora"     ? "LoRA adapters"
                : train == "scales" ? "its scales"
                                    : "all weights",
                data);
}

// Files of format version 1, and those of other tools, record little or none of this.
std::string origin_text(const runtime::ModelInfo& info) {
  const Json origin = runtime::origin_of(info);
  std::string text;
  if (origin.contains("hub_id"))
    text = format("Made from {}@{}", origin.value("hub_id", ""), origin.value("revision", ""));
  if (origin.contains("base"))
    text += format("{} the float model with identity {}", text.empty() ? "Made from" : ",",
                   origin.value("base", ""));
  if (!text.empty()) text += ".\n";
  if (info.recipe.empty()) return text;
  if (!origin.contains("base"))
    return text + "It does not record its base, or whether it was trained.\n";
  const std::string method = ptq::parse_recipe(info.recipe).method();
  text += format("Quantized by {}",
                 origin.value("quantized_elsewhere", false) ? "another tool" : method);
  if (origin.contains("calibration_tokens"))
    text += format(", calibrated on {} tokens", origin["calibration_tokens"].get<int64_t>());
  text += ".\n";
  for (const Json& run : origin.value("training", Json::array())) text += training_text(run);
  return text;
}

}  // namespace

Report run_inspect(const CommonFlags& common, bool verify) {
  const std::shared_ptr<Backend> backend = common.job->make_backend();
  const fs::path path = ptq::locate_model(common.model, *common.job);
  const bool is_file = !importing::is_importable(path);
  require(!verify || is_file || qat::is_checkpoint(path),
          "--verify needs an .ingot file or a checkpoint; {} has no checksums", common.model);
  // Reading a checkpoint always verifies it.
  const runtime::ModelData model =
      is_file ? runtime::read_model_file(path, verify) : qat::open_model(path, *common.job).data();
  const runtime::ModelSpec& spec = model.info.spec;
  const std::string scheme = model.is_quantized() ? model.info.scheme : "float";
  const int64_t bytes = is_file ? static_cast<int64_t>(fs::file_size(path)) : model.byte_size();

  Report report = {{{"family", spec.family},
                    {"scheme", scheme},
                    {"recipe", model.info.recipe},
                    {"kv_cache", kv_text(model.info)},
                    {"quantized_share", model.quantized_share()},
                    {"max_context", spec.max_positions},
                    {"bytes", bytes},
                    {"verified", verify},
                    {"origin", runtime::origin_of(model.info)}}};
  if (verify) runtime::check_values(model);
  report.text = format(
      "{}, {}, {}, with {:.1f}% of its parameters quantized; {} KV cache, up to {} tokens.{}\n",
      spec.family, scheme, size_text(bytes), 100 * model.quantized_share(),
      spec.encoder ? "no" : kv_text(model.info), spec.max_positions,
      verify ? " Every checksum matches." : "");
  report.text += reading_json(common.model, [&] { return origin_text(model.info); });
  // It takes reading every byte, and other models name only a float one's.
  if (verify || (!is_file && !model.is_quantized())) {
    const std::string identity = runtime::identity_text(runtime::identity_of(model));
    report.json["identity"] = identity;
    report.text += format("Its identity is {}.\n", identity);
  }
  spec.encoder ? describe_encoder(spec, *spec.encoder, report) : describe_text(model.info, report);
  if (!model.info.recipe.empty()) report.text += "\nRecipe:\n" + model.info.recipe;
  report.text += format("\n{:34} {:14} {:29} {:>5} {:>9}  {}\n", "layer", "shape",
                        "weights x inputs", "bits", "size", "kernel");
  for (const runtime::LayerSpec& layer : runtime::layers_of(spec)) {
    if (layer.shape.size() == 1) continue;
    report.json["layers"].push_back(describe(model, layer, *backend));
    report.text += line_of(report.json["layers"].back());
  }
  return report;
}

}  // namespace ingot::cli
