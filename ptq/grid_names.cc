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
  std::vector any_group = {kQ4, kQ8, kAsymmetricInt4, kInt4ThenFp8, symmetric(kE4m3, kPerRow)};
  std::string others;
  for (const NumberFormat number : kNumberFormats) {
    // E2M1 has only the two grids of its standards.
    if (number == kE2m1 || std::ranges::count(any_group, number, &QuantSpec::format) > 0) continue;
    any_group.push_back(symmetric(number, kPerRow));
    others += format("{}/G, ", facts_of(number).name);
  }
  return find(name, any_group,
              {symmetric(kInt8, kPerRow), per_tensor(kInt8), per_tensor(kE4m3),
               symmetric(kE4m3, 128, 128), kNvfp4, kMxfp4},
              format("int4/G, int4/G/asym, int4/G+fp8, int8/G, fp8/G, {}int8/tensor, fp8/tensor, "
                     "fp8/128x128, nvfp4 and mxfp4",
                     others));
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
