#include "runtime/interchange/import/word_format.h"

#include <charconv>

#include "core/names.h"
#include "runtime/model/config.h"

namespace ingot::importing {
namespace {

using runtime::Config;
using Tool = WordFormat::Tool;

constexpr int64_t kUsualGroupSize = 128;

std::string word_in(const Config& config, const char* key, const std::string& fallback) {
  return lower_case(config.value(key, fallback));
}

WordFormat mlx_format(const Json& config) {
  WordFormat result = {Tool::kMlx};
  const auto check_mode = [&](const Json& settings) {
    if (const std::string mode = word_in(Config(settings), "mode", "affine"); mode != "affine")
      result.lacking = format("MLX's mode {:.80}", mode);
  };
  check_mode(config["quantization"]);
  for (const Json& of_layer : config["quantization"]) check_mode(of_layer);
  if (Config(config).value("rope_traditional", false)) result.lacking = "MLX's rope_traditional";
  return result;
}

// From a list such as ["optimum:1.24.0", "gptqmodel:2.2.0"].
int gptqmodel_version_in(const Json& quantizers) {
  constexpr std::string_view kName = "gptqmodel:";
  const std::string list = lower_case(quantizers.dump());
  int version = -1;
  if (const size_t place = list.find(kName); place != std::string::npos)
    std::from_chars(&list[place + kName.size()], list.data() + list.size(), version);
  return version;
}

}  // namespace

WordFormat gptq_format(const Json& settings) {
  const Config config(settings);
  WordFormat result = {Tool::kGptq, config.integer("group_size", kUsualGroupSize)};
  const std::string layout =
      config.value("is_marlin_format", false)
          ? "marlin"
          : word_in(config, "checkpoint_format", word_in(config, "format", "gptq"));
  result.stores_zeros_less_one = layout == "gptq";
  const Json meta = config.value("meta", Json::object());
  result.gptqmodel_version = gptqmodel_version_in(Config(meta).value("quantizer", Json()));
  result.scatters_groups =
      config.value("desc_act", false) && result.group_size > 0 &&
      !config.value("static_groups", Config(meta).value("static_groups", false));
  if (layout != "gptq" && layout != "gptq_v2")
    result.lacking = format("GPTQ's {:.80} format", layout);
  if (const std::string word = word_in(config, "pack_dtype", "int32"); word != "int32")
    result.lacking = format("GPTQ's pack_dtype {:.80}", word);
  for (const char* key : {"rotation", "adapter"}) {
    if (config.has(key)) result.lacking = format("GPTQ's {}", key);
  }
  return result;
}

WordFormat awq_format(const Json& settings) {
  const Config config(settings);
  WordFormat result = {
      Tool::kAwq, config.integer("group_size", config.integer("q_group_size", kUsualGroupSize))};
  const std::string packing = word_in(config, "version", word_in(config, "format", "gemm"));
  if (packing != "gemm") result.lacking = format("AWQ's {:.80} packing", packing);
  if (word_in(config, "backend", "") == "llm-awq") result.lacking = "llm-awq's packing";
  return result;
}

std::optional<WordFormat> word_format_in(const Json& json) {
  const Config config(json);
  if (config.has("quantization") && json["quantization"].contains("bits"))
    return with_subject("quantization", [&] { return mlx_format(json); });
  if (!config.has("quantization_config")) return std::nullopt;
  return with_subject("quantization_config", [&]() -> std::optional<WordFormat> {
    const Json& settings = json["quantization_config"];
    const std::string method = word_in(Config(settings), "quant_method", "");
    if (method == "gptq") return gptq_format(settings);
    if (method == "awq") return awq_format(settings);
    return std::nullopt;
  });
}

}  // namespace ingot::importing
