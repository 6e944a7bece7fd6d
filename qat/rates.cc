#include "qat/rates.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>
#include <vector>

#include "core/error.h"
#include "qat/fake_quant.h"

namespace ingot::qat {
namespace {

constexpr double kDistillingRatePerWeightSize = 6e-4;
constexpr double kLearningRatePerWeightSize = 1e-3;
// An adapter moves a weight only through the other one, which is small.
constexpr double kDistillingLoraFactor = 20;
constexpr double kLearningLoraFactor = 5;
constexpr double kCodeRateOfOneStep = 0.2;
// The schedule's mean rate is half its peak.
constexpr double kTokenRateTimesSteps = 4;
constexpr double kHighestTokenRate = 0.05;

GroupRates grid_steps(const PackedMatrix& packed) {
  const int64_t groups = packed.spec().groups(packed.columns());
  GroupRates steps = {Tensor::empty(DType::kF32, {packed.rows(), groups}),
                      packed.spec().group_length(packed.columns())};
  std::vector<int8_t> codes(round_up(packed.columns(), kBlockColumns));
  std::vector<Grid> grids(groups);
  const float step = facts_of(packed.spec().format).step;
  for (int64_t row = 0; row < packed.rows(); ++row) {
    packed.read_row(row, codes.data(), grids.data());
    std::ranges::transform(grids, steps.factors.row(row),
                           [=](const Grid& grid) { return std::abs(grid.scale) * step; });
  }
  return steps;
}

}  // namespace

double root_mean_square(const Weight& matrix) {
  const Weight rows = matrix.on(nullptr);
  std::vector<float> row(rows.columns());
  double squares = 0;
  for (int64_t i = 0; i < rows.rows(); ++i) {
    rows.read_rows(i, 1, row.data());
    squares = std::inner_product(row.begin(), row.end(), row.begin(), squares);
  }
  if (matrix.dense() != nullptr) matrix.dense()->release_pages();
  return std::sqrt(squares / static_cast<double>(rows.rows() * rows.columns()));
}

float default_learning_rate(LanguageModel& model, bool distils) {
  std::vector<double> sizes;
  std::set<std::string> small;  // These say nothing of the matrices' size.
  for (const runtime::LayerSpec& layer : runtime::layers_of(model.info().spec)) {
    if (layer.kind == runtime::LayerKind::kGate || layer.kind == runtime::LayerKind::kConvolution ||
        layer.kind == runtime::LayerKind::kDense || layer.kind == runtime::LayerKind::kTypes)
      small.insert(layer.weight_name);
  }
  bool has_adapters = false;
  for (const auto& [name, parameter] : model.parameters()) {
    has_adapters = has_adapters || name.ends_with(kLoraUpSuffix);
    if (parameter.value().shape().size() != 2 || is_extra_parameter(name) || small.contains(name))
      continue;
    // A frozen latent matrix may be only a placeholder.
    const std::optional<runtime::ModelData>& start = model.start();
    const Weight matrix =
        start && !parameter.needs_gradient() ? start->parameters.at(name) : parameter.value();
    if (!std::isfinite(sizes.emplace_back(root_mean_square(matrix))))
      fail(ErrorCode::kNumeric, "{} holds a NaN or an infinity", name);
  }
  std::ranges::sort(sizes);
  const double rate = distils ? kDistillingRatePerWeightSize : kLearningRatePerWeightSize;
  const double of_lora = distils ? kDistillingLoraFactor : kLearningLoraFactor;
  return static_cast<float>(rate * (has_adapters ? of_lora : 1) * sizes[sizes.size() / 2]);
}

float default_code_learning_rate(int64_t steps) {
  return static_cast<float>(kCodeRateOfOneStep / std::sqrt(std::max<int64_t>(steps, 1)));
}

float token_learning_rate(int64_t steps) {
  return static_cast<float>(std::min(
      kHighestTokenRate, kTokenRateTimesSteps / static_cast<double>(std::max<int64_t>(steps, 1))));
}

std::map<std::string, RelativeRate> relative_rates(LanguageModel& model, float of_scales,
                                                   float of_codes, float of_tokens) {
  constexpr std::string_view kWeightSuffix = ".weight";
  std::map<std::string, RelativeRate> rates;
  const NamedVariables parameters = model.parameters();
  for (const auto& [name, parameter] : parameters) {
    if (name.ends_with(kTokenRowsSuffix)) rates[name] = {of_tokens};
  }
  const std::optional<runtime::ModelData>& start = model.start();
  if (!start) return rates;
  for (const auto& [name, weight] : start->parameters) {
    if (weight.packed() == nullptr || model.constants().contains(name)) continue;
    const NumberFormat format = weight.packed()->spec().format;
    // So that the largest code moves by the same share of a grid step as it does with 4 bits.
    rates[name.substr(0, name.size() - kWeightSuffix.size()) + std::string(kScaleFactorsSuffix)] = {
        std::ldexp(of_scales, 4 - bits_of(format))};
    if (of_codes > 0 && facts_of(format).step > 0 && parameters.at(name).needs_gradient())
      rates[name] = {of_codes, grid_steps(*weight.on(nullptr).packed())};
  }
  return rates;
}

}  // namespace ingot::qat
