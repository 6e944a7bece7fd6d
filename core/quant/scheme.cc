#include "core/quant/scheme.h"

#include <algorithm>
#include <cctype>

#include "core/arithmetic.h"
#include "core/error.h"
#include "core/names.h"

namespace ingot {
namespace {

constexpr int kLargestGroup = 4096;

constexpr QuantSpec kQ4Weights = {.format = NumberFormat::kInt4,
                                  .rule = ScaleRule::kSignedExtreme,
                                  .rounding = Rounding::kHalfUp,
                                  .scale_type = DType::kF16};
constexpr QuantSpec kQ8Weights = {.rounding = Rounding::kHalfAway, .scale_type = DType::kF16};
constexpr QuantSpec kBlockInputs = {};
constexpr LayerScheme kInt8Head = {kQ8Weights, kBlockInputs};

Scheme w4a8() { return {"w4a8", {kQ4Weights, kBlockInputs}, kInt8Head}; }

Scheme dynamic_int8_int4() {
  return {"8da4w",
          {.weights = {.format = NumberFormat::kInt4, .rule = ScaleRule::kHalfRange},
           .inputs = {.group_size = kPerRow, .rule = ScaleRule::kMinMax}},
          kInt8Head};
}

constexpr Names<Scheme (*)(), 3> kPresets = {{
    {w4a8, "w4a8"},
    {dynamic_int8_int4, "8da4w"},
    {dynamic_int8_int4, "8da4w-qat"},
}};

void check_group_size(int size) {
  const bool is_power_of_two = size > 0 && (size & (size - 1)) == 0;
  require(size == kPerRow || (is_power_of_two && size >= kBlockColumns && size <= kLargestGroup),
          "a group is a whole row or a power of two from {} to {}, not {}", kBlockColumns,
          kLargestGroup, size);
}

}  // namespace

int64_t QuantSpec::group_length(int64_t columns) const {
  return group_size == kPerRow ? round_up(columns, kBlockColumns) : group_size;
}

int64_t QuantSpec::groups(int64_t columns) const {
  return ceil_div(columns, group_length(columns));
}

Scheme Scheme::preset(std::string_view name, int group_size) {
  std::string lower(name);
  for (char& letter : lower) letter = static_cast<char>(std::tolower(static_cast<uint8_t>(letter)));
  Scheme scheme = value_in(kPresets, lower, "scheme")();
  if (group_size != 0) {
    require(group_size == 32 || group_size == 64 || group_size == 128 || group_size == 256,
            "{} takes groups of 32, 64, 128 or 256, not {}", scheme.name, group_size);
    scheme.linear.weights.group_size = group_size;
  }
  return scheme;
}

void check_weight_spec(const QuantSpec& spec) {
  check_group_size(spec.group_size);
  require(!spec.has_zero_point(), "weights cannot have a zero point");
  require(spec.scale_type == DType::kF16 || spec.scale_type == DType::kF32,
          "weight scales are f16 or f32, not {}", name_of(spec.scale_type));
}

void check_input_spec(const QuantSpec& spec) {
  check_group_size(spec.group_size);
  require(spec.format == NumberFormat::kInt8 && spec.scale_type == DType::kF32,
          "activations are int8 with f32 scales");
  require(!spec.has_zero_point() || spec.group_size == kPerRow,
          "activations can have a zero point for each token, but not for each group");
}

std::string to_string(const QuantSpec& spec) {
  return format("int{}/{}", bits_of(spec.format),
                spec.group_size == kPerRow ? "row" : std::to_string(spec.group_size));
}

}  // namespace ingot
