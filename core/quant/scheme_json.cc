#include "core/quant/scheme_json.h"

#include <string>
#include <utility>

#include "core/names.h"

namespace ingot {
namespace {

constexpr Names<NumberFormat, 2> kFormats = {{
    {NumberFormat::kInt4, "int4"},
    {NumberFormat::kInt8, "int8"},
}};

constexpr Names<ScaleRule, 4> kRules = {{
    {ScaleRule::kSignedExtreme, "signed_extreme"},
    {ScaleRule::kAbsMax, "abs_max"},
    {ScaleRule::kHalfRange, "half_range"},
    {ScaleRule::kMinMax, "min_max"},
}};

constexpr Names<Rounding, 3> kRoundings = {{
    {Rounding::kHalfEven, "half_even"},
    {Rounding::kHalfUp, "half_up"},
    {Rounding::kHalfAway, "half_away"},
}};

}  // namespace

Json json_of(const QuantSpec& spec) {
  return {{"format", name_in(kFormats, spec.format)},
          {"group_size", spec.group_size},
          {"rule", name_in(kRules, spec.rule)},
          {"rounding", name_in(kRoundings, spec.rounding)},
          {"scale_type", name_of(spec.scale_type)}};
}

QuantSpec quant_spec_from(const Json& json) {
  const int64_t group_size = integer_of(json.at("group_size"));
  require(std::in_range<int>(group_size), "no group has {} values", group_size);
  return {value_in(kFormats, json.at("format").get<std::string>(), "number format"),
          static_cast<int>(group_size),
          value_in(kRules, json.at("rule").get<std::string>(), "scale rule"),
          value_in(kRoundings, json.at("rounding").get<std::string>(), "rounding"),
          dtype_from(json.at("scale_type"))};
}

DType dtype_from(const Json& json) {
  const std::optional<DType> type = dtype_named(json.get<std::string>());
  if (!type) fail(ErrorCode::kUnsupported, "unknown type {}", json.dump());
  return *type;
}

}  // namespace ingot
