#include "core/quant/scheme_json.h"

#include <string>

#include "core/io/json_integer.h"
#include "core/names.h"

namespace ingot {
namespace {

constexpr auto kFormats = [] {
  Names<NumberFormat, kNumberFormats.size()> names;
  for (size_t i = 0; i < names.size(); ++i)
    names[i] = {kNumberFormats[i], facts_of(kNumberFormats[i]).stored_name};
  return names;
}();
constexpr Names<ScaleRule, 8> kRules = {{
    {ScaleRule::kSignedExtreme, "signed_extreme"},
    {ScaleRule::kAbsMax, "abs_max"},
    {ScaleRule::kHalfRange, "half_range"},
    {ScaleRule::kMinMax, "min_max"},
    {ScaleRule::kOffset, "offset"},
    {ScaleRule::kFromMinimum, "from_minimum"},
    {ScaleRule::kPowerOfTwo, "power_of_two"},
    {ScaleRule::kAffine, "affine"},
}};

constexpr Names<Rounding, 3> kRoundings = {{
    {Rounding::kHalfEven, "half_even"},
    {Rounding::kHalfUp, "half_up"},
    {Rounding::kHalfAway, "half_away"},
}};

}  // namespace

Json json_of(const QuantSpec& spec) {
  Json json = {{"format", name_in(kFormats, spec.format)},
               {"group_size", spec.group_size},
               {"rule", name_in(kRules, spec.rule)},
               {"rounding", name_in(kRoundings, spec.rounding)},
               {"scale_type", name_of(spec.scale_type)},
               {"group_rows", spec.group_rows},
               {"divides", spec.divides},
               {"smallest_scale", spec.smallest_scale},
               {"then_e4m3", spec.then_e4m3},
               {"tensor_scale", spec.tensor_scale}};
  if (spec.scale_bits != 0) {
    json["scale_bits"] = spec.scale_bits;
    json["super_size"] = spec.super_size;
  }
  return json;
}

QuantSpec quant_spec_from(const Json& json) {
  return {value_in(kFormats, json.at("format").get<std::string>(), "number format"),
          integer_as<int>(json.at("group_size")),
          value_in(kRules, json.at("rule").get<std::string>(), "scale rule"),
          value_in(kRoundings, json.at("rounding").get<std::string>(), "rounding"),
          dtype_from(json.at("scale_type")),
          integer_as<int>(json.at("group_rows")),
          json.at("divides").get<bool>(),
          json.at("smallest_scale").get<float>(),
          json.at("then_e4m3").get<bool>(),
          json.at("tensor_scale").get<float>(),
          json.contains("scale_bits") ? integer_as<int>(json["scale_bits"]) : 0,
          json.contains("scale_bits") ? integer_as<int>(json.at("super_size")) : kPerRow};
}

DType dtype_from(const Json& json) {
  const std::optional<DType> type = dtype_named(json.get<std::string>());
  if (!type) fail(ErrorCode::kUnsupported, "unknown type {}", json.dump());
  return *type;
}

}  // namespace ingot
