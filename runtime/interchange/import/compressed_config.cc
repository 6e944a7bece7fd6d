#include "runtime/interchange/import/compressed_config.h"

#include <algorithm>

#include "core/io/json_integer.h"
#include "core/names.h"
#include "core/quant/grids.h"
#include "runtime/interchange/import/naming.h"
#include "runtime/model/family.h"
#include "runtime/text/regex.h"

namespace ingot::importing {
namespace {

using runtime::Config;

enum class Strategy : uint8_t { kTensor, kRow, kGroup, kBlock };
// From the loosest to the most specific, which wins.
enum class Match : uint8_t { kNone, kClass, kPattern, kName };

constexpr Names<NumberFormat, 4> kFormats = {{{NumberFormat::kInt4, "int4"},
                                              {NumberFormat::kInt8, "int8"},
                                              {NumberFormat::kE2m1, "float4"},
                                              {NumberFormat::kE4m3, "float8"}}};
constexpr Names<Strategy, 6> kStrategies = {{{Strategy::kTensor, "tensor"},
                                             {Strategy::kRow, "channel"},
                                             {Strategy::kRow, "token"},
                                             {Strategy::kGroup, "group"},
                                             {Strategy::kGroup, "tensor_group"},
                                             {Strategy::kBlock, "block"}}};

NumberFormat format_of(const Config& arguments) {
  return value_in(
      kFormats,
      format("{}{}", arguments.value<std::string>("type", "int"), arguments.integer("num_bits", 8)),
      "type and num_bits");
}

QuantSpec grid_of(const Config& arguments) {
  const int group_size = reading_json(
      "group_size", [&] { return integer_as<int>(arguments.value("group_size", Json(0))); });
  const char* implied = group_size > 0 ? "group" : group_size < 0 ? "channel" : "tensor";
  const Strategy strategy =
      value_in(kStrategies, arguments.value<std::string>("strategy", implied), "strategy");
  QuantSpec grid = grids::symmetric(format_of(arguments), kPerRow);
  if (grid.format == NumberFormat::kE2m1) {
    require(group_size == 16 || group_size == 32, "float4 comes in groups of 16 or 32, not {}",
            group_size);
    return group_size == 16 ? grids::kNvfp4 : grids::kMxfp4;
  }
  if (grid.format == NumberFormat::kE4m3 &&
      arguments.value<std::string>("scale_dtype", "").ends_with("uint8"))
    fail(ErrorCode::kUnsupported, "MXFP8 is not supported");
  if (strategy == Strategy::kTensor) {
    grid.group_rows = kAllRows;
  } else if (strategy == Strategy::kBlock) {
    reading_json("block_structure", [&] {
      const Json block = arguments.value("block_structure", Json::array({0, 0}));
      grid.group_rows = integer_as<int>(block.at(0));
      grid.group_size = integer_as<int>(block.at(1));
    });
    require(grid.group_rows > 0 && grid.group_size > 0,
            "block_structure is missing, or not positive");
  } else {
    if (strategy == Strategy::kGroup) grid.group_size = group_size;
    if (is_integer(grid.format)) grid.rule = ScaleRule::kHalfRange;
  }
  return grid;
}

QuantSpec weight_grid(const Json& json) {
  const QuantSpec grid = grid_of(Config(json));
  check_weight_spec(grid);
  return grid;
}

QuantSpec activation_grid(const Json& json) {
  const Config arguments(json);
  QuantSpec grid = grid_of(arguments);
  // Ingot has only the OCP's rule for these scales, and compressed-tensors doubles some of them.
  if (grid.scale_type == DType::kE8m0) {
    fail(ErrorCode::kUnsupported,
         "MXFP4 is supported only for weights; set this to null to leave activations in float");
  }
  // NVFP4 says "local": its blocks are scaled at run time, and its tensor beforehand.
  const bool dynamic = json.value("dynamic", Json(false)) != false;
  if (dynamic == (grid.group_rows == kAllRows)) {
    fail(ErrorCode::kUnsupported, "{} scales are not supported for {}",
         dynamic ? "dynamic" : "static", to_string(grid));
  }
  if (!arguments.value("symmetric", true)) {
    if (grid.format != NumberFormat::kInt8 || grid.group_size != kPerRow || !dynamic)
      fail(ErrorCode::kUnsupported, "symmetric = false is supported only for int8 by token");
    grid = grids::kAsymmetricInt8;
    grid.divides = true;
  }
  check_activation_spec(grid);
  return grid;
}

CompressedGroup read_group(const Json& json) {
  const auto optional_grid = [&](const char* key) -> std::optional<QuantSpec> {
    if (!Config(json).has(key)) return std::nullopt;
    return with_subject(key, [&] { return activation_grid(json[key]); });
  };
  if (!Config(json).has("weights"))
    fail(ErrorCode::kUnsupported, "a group without weights is not supported");
  return {json.at("targets").get<std::vector<std::string>>(),
          with_subject("weights", [&] { return weight_grid(json["weights"]); }),
          Config(json["weights"]).value("symmetric", true), optional_grid("input_activations"),
          optional_grid("output_activations")};
}

// As Python's re.match, a pattern need only match the start of the name.
bool matches_pattern(const std::string& pattern, const std::string& name) {
  bool found = false;
  // The line end, which the pattern takes before it starts, keeps every match from being empty.
  runtime::Regex("\n(?:" + pattern + ")").for_each_match("\n" + name, [&](size_t, size_t) {
    found = true;
  });
  return found;
}

Match match_of(const std::vector<std::string>& targets, const runtime::LayerSpec& layer) {
  Match best = Match::kNone;
  const auto names = spellings_of(layer.name);
  for (const std::string& target : targets) {
    if (std::ranges::count(names, target) > 0) return Match::kName;
    const auto tried = std::span(names).first(
        target.find("language_model") == std::string::npos ? 1 : names.size());
    const auto matches = [&](const std::string& name) {
      return matches_pattern(target.substr(3), name);
    };
    if (target.starts_with("re:") && std::ranges::any_of(tried, matches)) best = Match::kPattern;
    if (target == (layer.multiplies() ? "Linear" : "Embedding"))
      best = std::max(best, Match::kClass);
  }
  return best;
}

}  // namespace

CompressedConfig::CompressedConfig(const Json& json) {
  const Config config(json);
  require(config.has("quant_method"), "it names no quant_method");
  config.expect("quant_method", "compressed-tensors");
  config.expect("transform_config", Json::object());
  const Json sparsity = config.value("sparsity_config", Json::object_t());
  with_subject("sparsity_config", [&] { Config(sparsity).expect("format", "dense"); });
  for (const auto& [name, group] : json.at("config_groups").items())
    groups.push_back(reading_json(name, [&] { return read_group(group); }));
  ignored = config.value("ignore", ignored);
  status = config.value<std::string>("quantization_status", "initialized");
  if (config.has("kv_cache_scheme")) {
    const NumberFormat format = format_of(Config(json["kv_cache_scheme"]));
    if (bits_of(format) != 8) fail(ErrorCode::kUnsupported, "kv_cache_scheme must have 8 bits");
    kv_type = is_integer(format) ? DType::kI8 : DType::kE4m3;
  }
}

const CompressedGroup* CompressedConfig::group_of(const runtime::LayerSpec& layer) const {
  if (match_of(ignored, layer) != Match::kNone) return nullptr;
  const CompressedGroup* chosen = nullptr;
  Match best = Match::kNone;
  for (const CompressedGroup& group : groups) {
    if (const Match match = match_of(group.targets, layer); match > best) {
      best = match;
      chosen = &group;
    }
  }
  return chosen;
}

}  // namespace ingot::importing
