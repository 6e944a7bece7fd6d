#include "qat/trainer.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "core/autograd/ops.h"
#include "core/error.h"

namespace ingot::qat {
namespace {

constexpr int64_t kStepsPerWarmupStep = 16;

NamedVariables parameters_on(Device* device, Module& model) {
  model.move_to(device);
  return model.parameters();
}

AdamWOptions adamw_options(LanguageModel& model, const Trainer::Options& options) {
  return {.rates = relative_rates(model, options.scale_learning_rate / options.learning_rate,
                                  options.code_learning_rate / options.learning_rate)};
}

int64_t count_targets(std::span<const Batch> batches) {
  int64_t count = 0;
  for (const Batch& batch : batches)
    count += std::ssize(batch.targets) - std::ranges::count(batch.targets, kIgnoredTarget);
  return count;
}

// Calls loss(batch, its share of all the targets), and returns the sum weighted by those shares.
template <class Loss>
double weighted_mean(std::span<const Batch> batches, const Loss& loss) {
  const auto total = static_cast<double>(std::max<int64_t>(count_targets(batches), 1));
  double mean = 0;
  for (const Batch& batch : batches) {
    const double share = static_cast<double>(count_targets({&batch, 1})) / total;
    mean += share * loss(batch, static_cast<float>(share)).value().data()[0];
  }
  return mean;
}

}  // namespace

Trainer::Trainer(LanguageModel& model, BatchSource batches,
                 std::shared_ptr<TrainingBackend> backend, const Options& options)
    : model_(model),
      batches_(std::move(batches)),
      options_(options),
      tape_(backend),
      scoring_tape_(std::move(backend), Tape::Mode::kForwardOnly),
      optimizer_(parameters_on(tape_.backend().forward().device(), model),
                 adamw_options(model, options), options.resume_from) {
  require(std::isfinite(options.learning_rate) && options.learning_rate > 0,
          "the learning rate must be above 0, not {}", options.learning_rate);
  require(options.accumulate >= 1, "a step cannot have {} batches", options.accumulate);
}

Variable Trainer::loss_of(Tape& tape, const Batch& batch) {
  const Variable logits = model_.logits(tape, batch.inputs, batch.length);
  if (options_.teacher == nullptr) return ops::cross_entropy(tape, logits, batch.targets);
  Tensor reference = tape.allocate(logits.value().shape());
  options_.teacher->predict(batch, reference);
  return ops::kl_divergence(tape, logits, reference, batch.targets);
}

float Trainer::compute_gradients() {
  std::vector<Batch> batches;
  tokens_pending_ = 0;
  for (int64_t i = 0; i < options_.accumulate; ++i) {
    batches.push_back(batches_(steps_done() * options_.accumulate + i));
    tokens_pending_ += std::ssize(batches.back().inputs);
  }
  optimizer_.drop_gradients();
  tape_.set_quantizing(steps_done() >= options_.quantize_after);
  return with_subject(format("step {}", steps_done() + 1), [&] {
    const double mean = weighted_mean(batches, [&](const Batch& batch, float share) {
      Variable loss = loss_of(tape_, batch);
      tape_.backward(loss, share);
      return loss;
    });
    if (!std::isfinite(mean)) fail(ErrorCode::kNumeric, "the loss is not finite");
    newest_ = std::move(batches.back());
    return static_cast<float>(mean);
  });
}

Trainer::Update Trainer::update() {
  const WarmupCosine schedule = {options_.learning_rate, options_.steps / kStepsPerWarmupStep,
                                 options_.steps};
  const float rate = schedule.at(steps_done());
  const float norm = with_subject(format("step {}", steps_done() + 1),
                                  [&] { return optimizer_.step(rate, tape_.backend()); });
  tokens_done_ += std::exchange(tokens_pending_, 0);
  return {rate, norm};
}

float Trainer::step() {
  const float loss = compute_gradients();
  update();
  return loss;
}

double Trainer::loss_on(std::span<const Batch> batches, const Progress& progress) {
  return weighted_mean(batches, [&](const Batch& batch, float /*share*/) {
    if (progress) progress(&batch - batches.data(), std::ssize(batches));
    return loss_of(scoring_tape_, batch);
  });
}

}  // namespace ingot::qat
