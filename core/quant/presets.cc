#include "core/error.h"
#include "core/names.h"
#include "core/quant/grids.h"
#include "core/quant/scheme.h"

namespace ingot {
namespace {

using namespace grids;

struct Preset {
  LayerScheme linear;
  std::string_view method = "rtn";
};

constexpr LayerScheme kStaticInt8 = {symmetric(kInt8, kPerRow), per_tensor(kInt8)};
constexpr LayerScheme kStaticFp8 = {per_tensor(kE4m3), per_tensor(kE4m3)};

constexpr auto kPresets = std::to_array<std::pair<Preset, std::string_view>>({
    {{{kQ4, kBlockInt8}, "gptq"}, "w4a8"},
    {{{kQ8, kBlockInt8}}, "w8a8"},
    {{{kTorchaoInt4, kAsymmetricInt8}}, "8da4w"},
    {{{kTorchaoInt8}}, "int8wo"},
    {{{kTorchaoInt8, kTorchaoInt8}}, "int8dq"},
    {{{kAsymmetricInt4}}, "int4wo"},
    {{kStaticInt8}, "int8"},
    {{kStaticInt8, "smoothquant"}, "int8_sq"},
    {{kStaticFp8}, "fp8"},
    {{kStaticFp8}, "fp8_real_quant"},
    {{{symmetric(kE4m3, 128, 128)}}, "fp8_blockwise_real_quant"},
    {{{symmetric(kInt4, 128)}}, "int4"},
    {{{symmetric(kInt4, 128)}, "awq"}, "int4_awq"},
    {{{kInt4ThenFp8, per_tensor(kE4m3)}, "awq"}, "w4a8_awq"},
    {{{kNvfp4, kNvfp4}}, "fp4"},
    {{{kMxfp4, kBlockInt8}}, "mxfp4"},
});

}  // namespace

Scheme Scheme::preset(std::string_view name, int group_size) {
  Scheme scheme = {lower_case(name)};
  if (scheme.name == "8da4w-qat") scheme.name = "8da4w";
  const Preset preset = value_in(kPresets, scheme.name, "scheme");
  scheme.linear = preset.linear;
  scheme.method = preset.method;
  scheme.head.weights = kQ8;
  if (preset.linear.inputs) scheme.head.inputs = kBlockInt8;
  if (group_size != 0) {
    require(scheme.has_few_bits(), "{} has {} weights, which take no group size", scheme.name,
            to_string(scheme.linear.weights));
    require(group_size == 32 || group_size == 64 || group_size == 128 || group_size == 256,
            "{} takes groups of 32, 64, 128 or 256, not {}", scheme.name, group_size);
    scheme.linear.weights.group_size = group_size;
  }
  return scheme;
}

std::vector<std::string_view> Scheme::preset_names() {
  std::vector<std::string_view> names;
  for (const auto& [preset, name] : kPresets) names.push_back(name);
  return names;
}

}  // namespace ingot
