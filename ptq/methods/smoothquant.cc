// SmoothQuant (Xiao et al., 2023): evens out the input's channels, and lets the weights take up the
// difference. The scales multiply the input at run time, so no norm or tied matrix is touched.

#include "ptq/methods/eigen_views.h"
#include "ptq/methods/method.h"

namespace ingot::ptq {
namespace smoothquant {
namespace {

Solution solve(const Problem& problem, TrainingBackend& backend) {
  const Channels inputs =
      channels_of(problem.observer->channel_ranges(problem.range_rule, NumberFormat::kInt8));
  Channels weights = Channels::Zero(inputs.size());
  for (const Problem::Layer& layer : problem.layers) {
    const Tensor values = layer.weight.to(DType::kF32);
    weights = weights.max(view(values).array().abs().colwise().maxCoeff());
  }
  const auto alpha = static_cast<float>(problem.smoothing);
  const Channels scales = floored(weights).pow(1 - alpha) / floored(inputs).pow(alpha);

  Solution solution = {.input_scales = tensor_of(scales)};
  for_each_layer(problem, [&](const Tensor& weight, const QuantSpec& grid) {
    solution.weights.push_back(
        PackedMatrix::quantize(divide_columns(weight, scales), grid, backend.forward().threads()));
  });
  return solution;
}

}  // namespace
}  // namespace smoothquant

const Method kSmoothQuant = {.solve = smoothquant::solve, .needs_observer = true};

}  // namespace ingot::ptq
