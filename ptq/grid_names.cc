#include "ptq/grid_names.h"

#include <algorithm>
#include <vector>

#include "core/names.h"
#include "core/quant/grids.h"

namespace ingot::ptq {
namespace {

using namespace grids;

// `any_group` lists the grids that come with every group size, and `fixed` the others.
std::optional<QuantSpec> find(std::string_view name, const std::vector<QuantSpec>& any_group,
                              std::vector<QuantSpec> fixed, std::string_view known) {
  const std::string wanted = lower_case(name);
  if (wanted == "none") return std::nullopt;
  for (QuantSpec spec : any_group) {
    for (const int size : {32, 64, 128, 256, kPerRow}) {
      spec.group_size = size;
      fixed.push_back(spec);
    }
  }
  const auto found =
      std::ranges::find(fixed, wanted, [](const QuantSpec& spec) { return to_string(spec); });
  if (found == fixed.end()) {
    fail(ErrorCode::kUnsupported,
         "unknown grid '{}'; Ingot knows none, {}, where G is 32, 64, 128, 256 or row", name,
         known);
  }
  return *found;
}

}  // namespace

std::optional<QuantSpec> weight_grid_named(std::string_view name) {
  constexpr Names<QuantSpec, 12> kGgufTypes = {{{kQ4, "q4_0"},
                                                {kQ4Min, "q4_1"},
                                                {kQ5, "q5_0"},
                                                {kQ5Min, "q5_1"},
                                                {kQ8, "q8_0"},
                                                {kIq4Nl, "iq4_nl"},
                                                {kIq4Xs, "iq4_xs"},
                                                {kQ2K, "q2_k"},
                                                {kQ3K, "q3_k"},
                                                {kQ4K, "q4_k"},
                                                {kQ5K, "q5_k"},
                                                {kQ6K, "q6_k"}}};
  std::vector fixed = {symmetric(kInt8, kPerRow),
                       per_tensor(kInt8),
                       per_tensor(kE4m3),
                       symmetric(kE4m3, 128, 128),
                       kNvfp4,
                       kMxfp4};
  for (const auto& [grid, type] : kGgufTypes) {
    if (type == lower_case(name)) return grid;
    fixed.push_back(grid);
  }
  std::vector any_group = {kQ8, kAsymmetricInt4, kInt4ThenFp8};
  std::string formats;
  for (const NumberFormat number : kNumberFormats) {
    if (number == kE2m1) continue;  // It has only the two grids of its standards.
    const FormatFacts facts = facts_of(number);
    formats += format("{}{}", formats.empty() ? "" : ", ", facts.name);
    any_group.push_back(facts.integer_factor == 1 ? signed_blocks(number)
                                                  : symmetric(number, kPerRow));
    if (facts.is_integer) any_group.push_back(affine_blocks(number));
    if (facts.integer_factor != 1) continue;
    for (const int size : {32, 64, 128, 256}) fixed.push_back(byte_scaled(number, size));
  }
  return find(
      name, any_group, fixed,
      format("int8/tensor, fp8/tensor, fp8/128x128, nvfp4, mxfp4, GGUF's types such as q4_k, "
             "int4/G/asym, int4/G+fp8, and F/G for F among {}; also F/G/min for int2 to int8, and "
             "F/G/s8, with G from 32 to 256, for all F but fp8 and nf4",
             formats));
}

std::optional<QuantSpec> activation_grid_named(std::string_view name) {
  return find(name, {kBlockInt8, symmetric(kE4m3, kPerRow)},
              {kAsymmetricInt8, per_tensor(kInt8), per_tensor(kE4m3), kNvfp4, kMxfp4},
              "int8/G, fp8/G, int8/row/asym, int8/tensor, fp8/tensor, nvfp4 and mxfp4");
}

DType kv_type_named(std::string_view name) {
  constexpr Names<DType, 4> kTypes = {
      {{DType::kF16, "f16"}, {DType::kI8, "int8"}, {DType::kE4m3, "fp8"}, {DType::kF32, "f32"}}};
  return value_in(kTypes, lower_case(name), "KV cache type");
}

}  // namespace ingot::ptq
