#include "core/quant/scheme.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/arithmetic.h"
#include "core/error.h"

namespace ingot {
namespace {

constexpr int kLargestGroup = 4096;

bool is_size(int size, int least) {
  return size >= least && size <= kLargestGroup && std::has_single_bit(static_cast<unsigned>(size));
}

void check_two_levels(const QuantSpec& spec) {
  if (spec.scale_bits == 0)
    return require(spec.super_size == kPerRow, "only scales of two levels have super-groups");
  require(spec.scale_bits >= 4 && spec.scale_bits <= (spec.is_affine() ? 7 : 8) &&
              spec.scale_type == DType::kF16 && spec.group_size != kPerRow &&
              facts_of(spec.format).integer_factor == 1 &&
              (spec.is_affine() || spec.rule == ScaleRule::kSignedExtreme) &&
              (spec.super_size == kPerRow ||
               is_size(spec.super_size, std::max(spec.group_size, kBlockColumns))),
          "{} cannot have these scales of two levels", to_string(spec));
}

void check_spec(const QuantSpec& spec) {
  check_two_levels(spec);
  require(spec.format_version() == 1 || (spec.group_rows == 1 && !spec.then_e4m3),
          "the rows of {} cannot share a scale", to_string(spec));
  const int size = spec.group_size;
  if (spec.format == NumberFormat::kE2m1) {
    const bool nv =
        size == 16 && spec.scale_type == DType::kE4m3 && spec.rule == ScaleRule::kAbsMax;
    const bool mx =
        size == 32 && spec.scale_type == DType::kE8m0 && spec.rule == ScaleRule::kPowerOfTwo;
    require((nv || mx) && spec.group_rows == 1, "4-bit floats come as nvfp4 or as mxfp4");
  } else {
    require(size == kPerRow || is_size(size, spec.scale_bits != 0 ? 16 : kBlockColumns),
            "a group is a whole row or a power of two from {} to {}, not {}", kBlockColumns,
            kLargestGroup, size);
    require(spec.scale_type == DType::kF16 || spec.scale_type == DType::kF32,
            "the scales of {} are f16 or f32, not {}", to_string(spec), name_of(spec.scale_type));
    const FormatFacts facts = facts_of(spec.format);
    const ScaleRule only_rule =
        facts.lowest == -facts.largest ? ScaleRule::kAbsMax : ScaleRule::kSignedExtreme;
    require(facts.is_integer ? spec.rule != ScaleRule::kPowerOfTwo : spec.rule == only_rule,
            "{} cannot take this scale rule", to_string(spec));
  }
  require(spec.group_rows == 1 || (spec.rule == ScaleRule::kAbsMax && spec.group_rows >= 0 &&
                                   (spec.group_rows == kAllRows) == (size == kPerRow)),
          "a scale that rows share is symmetric, and covers a block or the whole tensor");
  require(!spec.then_e4m3 || (spec.format == NumberFormat::kInt4 && !spec.has_offset()),
          "only symmetric int4 can be rounded again to fp8");
  require(std::isfinite(spec.tensor_scale) && spec.tensor_scale >= 0 && spec.smallest_scale >= 0,
          "a tensor's scale cannot be {}", spec.tensor_scale);
}

}  // namespace

QuantSpec QuantSpec::fitted_to(float magnitude) const {
  QuantSpec fitted = *this;
  fitted.tensor_scale =
      magnitude / (largest_value(format) * (scale_type == DType::kE4m3 ? E4m3::kLargest : 1));
  return fitted;
}

int64_t QuantSpec::group_length(int64_t columns) const {
  return group_size == kPerRow ? round_up(columns, kBlockColumns) : group_size;
}

int64_t QuantSpec::groups(int64_t columns) const {
  return ceil_div(columns, group_length(columns));
}

int64_t QuantSpec::super_length(int64_t columns) const {
  if (scale_bits == 0) return group_length(columns);
  return super_size == kPerRow ? round_up(columns, group_size) : super_size;
}

int64_t QuantSpec::supers(int64_t columns) const {
  return ceil_div(columns, super_length(columns));
}

void check_weight_spec(const QuantSpec& spec) {
  check_spec(spec);
  require(!spec.has_zero_point(), "weights cannot have an integer zero point");
  require(!spec.has_offset() || spec.is_affine() ||
              (spec.format == NumberFormat::kInt4 && spec.scale_type == DType::kF32),
          "asymmetric weights are int4, with f32 scales");
}

void check_activation_spec(const QuantSpec& spec) {
  check_spec(spec);
  require(facts_of(spec.format).holds_activations && !spec.has_offset() && spec.scale_bits == 0,
          "activations are int8, fp8, nvfp4 or mxfp4, not {}", to_string(spec));
  require(spec.group_rows == 1 || spec.group_rows == kAllRows,
          "tokens cannot share the scale of a block");
  require(!spec.has_zero_point() || spec.group_size == kPerRow,
          "activations can have a zero point for each token, but not for each group");
}

bool multiplies_integers(const QuantSpec& weights, const std::optional<QuantSpec>& inputs) {
  if (!inputs || inputs->format != NumberFormat::kInt8) return false;
  if (inputs->has_zero_point() && !weights.has_row_sums()) return false;
  // An E4M3 scale is NVFP4's, whose groups are shorter than the kernels' blocks.
  return facts_of(weights.format).integer_factor != 0 &&
         (!weights.has_offset() || weights.is_affine()) && !weights.then_e4m3 &&
         weights.scale_type != DType::kE4m3;
}

std::string to_string(const QuantSpec& spec) {
  if (spec.format == NumberFormat::kE2m1)
    return spec.scale_type == DType::kE8m0 ? "mxfp4" : "nvfp4";
  std::string groups = spec.group_size == kPerRow ? "row" : std::to_string(spec.group_size);
  if (spec.group_rows == kAllRows) groups = "tensor";
  if (spec.group_rows > 1) groups = format("{}x{}", spec.group_rows, spec.group_size);
  if (spec.has_zero_point() || spec.has_offset()) groups += spec.is_affine() ? "/min" : "/asym";
  if (spec.scale_bits != 0) groups += format("/s{}", spec.scale_bits);
  if (spec.super_size != kPerRow) groups += format("x{}", spec.super_size);
  return format("{}/{}{}", facts_of(spec.format).name, groups, spec.then_e4m3 ? "+fp8" : "");
}

}  // namespace ingot
