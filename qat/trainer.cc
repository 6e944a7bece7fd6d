#include "qat/trainer.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>
#include <vector>

#include "core/autograd/ops.h"
#include "core/error.h"
#include "qat/fake_quant.h"

namespace ingot::qat {
namespace {

constexpr int64_t kStepsPerWarmupStep = 16;
constexpr double kRatePerWeightSize = 6e-4;

NamedVariables parameters_on(Device* device, Module& model) {
  model.move_to(device);
  return model.parameters();
}

AdamWOptions adamw_options(const Trainer::Options& options) {
  return {.rate_factor = [ratio = options.scale_learning_rate /
                                  options.learning_rate](const std::string& name) {
    return name.ends_with(kScaleFactorsSuffix) ? ratio : 1;
  }};
}

}  // namespace

Trainer::Trainer(LanguageModel& model, BatchSource batches,
                 std::shared_ptr<TrainingBackend> backend, const Options& options)
    : model_(model),
      batches_(std::move(batches)),
      teacher_(options.teacher),
      tape_(std::move(backend)),
      optimizer_(parameters_on(tape_.backend().forward().device(), model), adamw_options(options),
                 options.resume_from),
      schedule_{options.learning_rate, options.steps / kStepsPerWarmupStep, options.steps} {
  require(std::isfinite(options.learning_rate) && options.learning_rate > 0,
          "the learning rate must be above 0, not {}", options.learning_rate);
}

Variable Trainer::loss_of(const Batch& batch) {
  const Variable logits = model_.logits(tape_, batch.inputs, batch.length);
  if (teacher_ == nullptr) return ops::cross_entropy(tape_, logits, batch.targets);
  Tensor reference = tape_.allocate(logits.value().shape());
  teacher_->predict(batch, reference);
  return ops::kl_divergence(tape_, logits, reference, batch.targets);
}

float Trainer::step() {
  const Batch batch = batches_(steps_done());
  const Variable loss = loss_of(batch);
  tape_.backward(loss);
  with_subject(format("step {}", steps_done() + 1),
               [&] { optimizer_.step(schedule_.at(steps_done()), tape_.backend()); });
  tokens_done_ += std::ssize(batch.inputs);
  return loss.value().data()[0];
}

float default_learning_rate(LanguageModel& model) {
  std::vector<double> sizes;
  for (const auto& [name, parameter] : model.parameters()) {
    if (parameter.value().shape().size() != 2 || name.ends_with(kScaleFactorsSuffix)) continue;
    const Tensor matrix = parameter.value().on_host();
    const auto values = matrix.values();
    const double squares = std::inner_product(values.begin(), values.end(), values.begin(), 0.0);
    if (!std::isfinite(squares)) fail(ErrorCode::kNumeric, "{} holds a NaN or an infinity", name);
    sizes.push_back(std::sqrt(squares / static_cast<double>(values.size())));
  }
  std::ranges::sort(sizes);
  return static_cast<float>(kRatePerWeightSize * sizes[sizes.size() / 2]);
}

}  // namespace ingot::qat
