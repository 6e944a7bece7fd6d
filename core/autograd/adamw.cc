#include "core/autograd/adamw.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <utility>
#include <vector>

#include "core/cluster/exchange.h"
#include "core/error.h"

namespace ingot {
namespace {

double sum_of(const Tensor& values) {
  return std::accumulate(values.values().begin(), values.values().end(), 0.0);
}

}  // namespace

std::vector<std::string> AdamW::moment_names(const std::string& name, const Shape& shape) const {
  if (is_lean(shape)) return {name + ".mean", name + ".row_squares", name + ".column_squares"};
  return {name + ".mean", name + ".mean_square"};
}

AdamW::AdamW(NamedVariables parameters, const AdamWOptions& options, const State* saved)
    : parameters_(std::move(parameters)), options_(options) {
  std::erase_if(parameters_, [](const auto& named) { return !named.second.needs_gradient(); });
  state_.steps = saved != nullptr ? saved->steps : 0;
  for (const auto& [name, parameter] : parameters_) {
    if (auto& [factors, length] = options_.rates[name].groups; factors) {
      const Tensor& value = parameter.value();
      require(
          length > 0 && factors.shape() == Shape{value.rows(), ceil_div(value.columns(), length)},
          "the rates of {} do not fit its shape", name);
      factors = factors.on(value.device());
    }
    const Shape& shape = parameter.value().shape();
    Device* device = parameter.value().device();
    std::vector<Tensor> moments;
    if (is_lean(shape)) {
      lean_[parameter.identity()] = {};
      moments = {Tensor::empty(DType::kI8, shape, device), Tensor::empty(DType::kF32, {shape[0]}),
                 Tensor::empty(DType::kF32, {shape[1]})};
    } else {
      moments = {Tensor::empty(DType::kF32, shape, device),
                 Tensor::empty(DType::kF32, shape, device)};
    }
    for (auto next = moments.begin(); const std::string& key : moment_names(name, shape)) {
      Tensor& moment = state_.moments[key] = *next++;
      if (saved == nullptr) {
        moment.fill_with_zeros();
        continue;
      }
      const auto found = saved->moments.find(key);
      require(found != saved->moments.end() && found->second.shape() == moment.shape() &&
                  found->second.dtype() == moment.dtype(),
              "the optimizer's saved state has no {} of shape {} in {}", key,
              to_string(moment.shape()), name_of(moment.dtype()));
      found->second.copy_to(moment);
    }
  }
}

void AdamW::narrow_gradient(const Variable& variable, TrainingBackend& backend) {
  const auto found = lean_.find(variable.identity());
  if (found == lean_.end() || !variable.gradient()) return;
  Tensor gradient = std::exchange(variable.gradient(), {});
  Tensor& narrowed = found->second.narrowed;
  if (narrowed)
    backend.forward().add(gradient, std::exchange(narrowed, {}).to(DType::kF32), gradient);
  narrowed = backend.in_bf16(gradient);
}

void AdamW::narrow_gradients(TrainingBackend& backend) {
  for (const auto& [name, parameter] : parameters_) narrow_gradient(parameter, backend);
}

void AdamW::drop_gradients() {
  for (const auto& [name, parameter] : parameters_) parameter.gradient() = {};
  for (auto& [identity, gradient] : lean_) gradient = {};
}

// Of this rank's gradients. It leaves each lean one's margins with it.
double AdamW::squared_norm(TrainingBackend& backend) {
  std::vector<Tensor> gradients;
  for (const auto& [name, parameter] : parameters_) gradients.push_back(parameter.gradient());
  const std::vector<double> sums = backend.sums_of_squares(std::exchange(gradients, {}));
  double squares = 0;
  for (auto sum = sums.begin(); const auto& [name, parameter] : parameters_) {
    squares += *sum++;
    if (const auto lean = lean_.find(parameter.identity());
        lean != lean_.end() && lean->second.narrowed) {
      lean->second.squares = backend.squares_by_margin(lean->second.narrowed);
      squares += sum_of(lean->second.squares.rows);
    }
    if (!std::isfinite(squares)) {
      drop_gradients();
      fail(ErrorCode::kNumeric, "the gradient of {} is not finite", name);
    }
  }
  return squares;
}

// A weight's mean square is taken to be its row's mean, times its column's over that of all
// columns.
void AdamW::step_lean(const std::string& name, const AdamWUpdate& update,
                      const LeanGradient& gradient, TrainingBackend& backend) {
  const std::vector<std::string> keys = moment_names(name, gradient.narrowed.shape());
  const auto averaged = [&](const std::string& key, const Tensor& squares) {
    Tensor& means = state_.moments.at(key);
    const float share = (1 - update.beta2) * update.clip * update.clip;
    std::ranges::transform(
        means.values(), squares.values(), means.data(),
        [&](float mean, float square) { return update.beta2 * mean + share * square; });
    return means.clone();
  };
  Margins factors = {averaged(keys[1], gradient.squares.rows),
                     averaged(keys[2], gradient.squares.columns)};
  const auto columns = static_cast<float>(factors.columns.size());
  for (float& row : factors.rows.values())
    row = update.clip / (std::sqrt(row / columns) * update.square_correction + update.epsilon);
  const double usual = sum_of(factors.columns) / columns;
  for (float& column : factors.columns.values())
    column = column > 0 ? static_cast<float>(std::sqrt(usual / column)) : 0;
  backend.lean_adamw({.beta1 = update.beta1,
                      .largest = 1 / (std::sqrt(1 - update.beta2) * update.square_correction),
                      .step_size = update.step_size,
                      .kept = update.kept,
                      .step = static_cast<uint32_t>(state_.steps)},
                     gradient.narrowed, factors, state_.moments.at(keys[0]),
                     parameters_.at(name).mutable_value(), options_.rates[name].groups);
}

float AdamW::step(float learning_rate, TrainingBackend& backend) {
  narrow_gradients(backend);
  const auto norm = static_cast<float>(std::sqrt(sum_over(*options_.ranks, squared_norm(backend))));
  const auto steps = static_cast<double>(++state_.steps);
  const float limit = options_.max_gradient_norm;
  AdamWUpdate update = {
      .beta1 = options_.beta1,
      .beta2 = options_.beta2,
      .epsilon = options_.epsilon,
      .clip = limit > 0 ? std::min(1.0f, limit / (norm + 1e-6f)) : 1,
      .square_correction = static_cast<float>(1 / std::sqrt(1 - std::pow(options_.beta2, steps)))};
  for (const auto& [name, parameter] : parameters_) {
    const Shape& shape = parameter.value().shape();
    const RelativeRate& relative = options_.rates[name];
    const float rate = learning_rate * relative.factor;
    update.step_size = static_cast<float>(rate / (1 - std::pow(options_.beta1, steps)));
    update.kept = shape.size() >= 2 ? 1 - rate * options_.weight_decay : 1;
    if (is_lean(shape)) {
      const LeanGradient gradient = std::exchange(lean_.at(parameter.identity()), {});
      if (gradient.narrowed) step_lean(name, update, gradient, backend);
    } else if (const Tensor gradient = std::exchange(parameter.gradient(), {})) {
      const std::vector<std::string> keys = moment_names(name, shape);
      backend.adamw(update, gradient, state_.moments.at(keys[0]), state_.moments.at(keys[1]),
                    parameter.mutable_value(), relative.groups);
    }
  }
  return norm;
}

float WarmupCosine::at(int64_t step) const {
  if (step < warmup_steps) {
    return peak * static_cast<float>(step + 1) / static_cast<float>(warmup_steps + 1);
  }
  const double done = static_cast<double>(step - warmup_steps) /
                      static_cast<double>(std::max<int64_t>(steps - warmup_steps, 1));
  return static_cast<float>(peak * (1 + std::cos(std::numbers::pi * std::min(done, 1.0))) / 2);
}

}  // namespace ingot
