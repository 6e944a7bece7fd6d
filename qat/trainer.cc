#include "qat/trainer.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "core/cluster/exchange.h"
#include "core/error.h"
#include "core/standard_floats.h"

namespace ingot::qat {
namespace {

constexpr int64_t kStepsPerWarmupStep = 16;

AdamWOptions adamw_options(LanguageModel& model, const Trainer::Options& options) {
  return {.rates = relative_rates(model, options.scale_learning_rate / options.learning_rate,
                                  options.code_learning_rate / options.learning_rate,
                                  token_learning_rate(options.steps) / options.learning_rate),
          .ranks = options.ranks,
          .is_lean = options.has_lean_moments};
}

int64_t count_targets(std::span<const MicroBatch> batches) {
  int64_t count = 0;
  for (const MicroBatch& batch : batches) count += batch.targets;
  return count;
}

// Calls loss(batch, its share of all the ranks' targets), and returns the sum weighted by those
// shares.
template <class Loss>
double weighted_sum(Communicator& ranks, std::span<const MicroBatch> batches, const Loss& loss) {
  const auto total =
      static_cast<double>(std::max<int64_t>(sum_over(ranks, count_targets(batches)), 1));
  double sum = 0;
  for (const MicroBatch& batch : batches) {
    const double share = static_cast<double>(batch.targets) / total;
    sum += share * loss(batch, static_cast<float>(share));
  }
  return sum;
}

}  // namespace

Trainer::Trainer(LanguageModel& model, BatchSource batches,
                 std::shared_ptr<TrainingBackend> backend, const Options& options)
    : Trainer(
          model,
          [batches = std::move(batches), loss = TokenLoss{options.teacher, options.learns_data},
           most = options.most_tokens_at_once](int64_t number) {
            return loss.on(without_padding(batches(number), most));
          },
          std::move(backend), options) {}

Trainer::Trainer(LanguageModel& model, MicroBatchSource batches,
                 std::shared_ptr<TrainingBackend> backend, const Options& options)
    : model_(model),
      batches_(std::move(batches)),
      options_(options),
      tape_(backend),
      scoring_tape_(std::move(backend), Tape::Mode::kForwardOnly),
      owners_(model, options.ranks, tape_.backend().forward().device()),
      buckets_(options.ranks, owners_.in_backward_order()),
      optimizer_(owners_.own_parameters(), adamw_options(model, options), options.resume_from) {
  require(std::isfinite(options.learning_rate) && options.learning_rate > 0,
          "the learning rate must be above 0, not {}", options.learning_rate);
  require(options.accumulate >= 1, "a step cannot have {} batches", options.accumulate);
  owners_.publish_weights(tape_.backend(), is_quantizing());
}

float Trainer::compute_gradients() {
  const StandardFloats mode;
  Communicator& ranks = *options_.ranks;
  MicroBatches batches;
  int64_t tokens = 0;
  for (int64_t i = 0; i < options_.accumulate; ++i) {
    for (MicroBatch& part : batches_(steps_done() * options_.accumulate + i)) {
      tokens += part.tokens;
      batches.push_back(std::move(part));
    }
  }
  tokens_pending_ = sum_over(ranks, tokens);
  // Gradients go to their owners after every batch, or each rank would hold all of them.
  const size_t own_rounds = batches.size();
  const size_t rounds = std::ranges::max(gather_values<size_t>(ranks, {&own_rounds, 1})).front();
  optimizer_.drop_gradients();
  tape_.set_quantizing(is_quantizing());
  return with_subject(format("step {}", steps_done() + 1), [&] {
    TrainingBackend& backend = tape_.backend();
    owners_.publish_weights(backend, is_quantizing());
    // Among ranks, a gradient is whole only once its bucket has come back.
    const Tape::Listener on_complete =
        ranks.size() > 1 ? buckets_.listener(backend) : [&](const Variable& variable) {
          optimizer_.narrow_gradient(variable, backend);
        };
    const auto finish_round = [&] {
      buckets_.finish(backend);
      optimizer_.narrow_gradients(backend);
    };
    const double own = weighted_sum(ranks, batches, [&](const MicroBatch& batch, float share) {
      const double loss = batch.loss(model_, tape_, share, on_complete);
      finish_round();
      return loss;
    });
    for (size_t round = own_rounds; round < rounds; ++round) finish_round();
    const double mean = sum_over(ranks, own);
    if (!std::isfinite(mean)) fail(ErrorCode::kNumeric, "the loss is not finite");
    return static_cast<float>(mean);
  });
}

Trainer::Update Trainer::update() {
  const StandardFloats mode;
  const WarmupCosine schedule = {options_.learning_rate, options_.steps / kStepsPerWarmupStep,
                                 options_.steps};
  const float rate = schedule.at(steps_done());
  const float norm = with_subject(format("step {}", steps_done() + 1), [&] {
    const float before_clipping = optimizer_.step(rate, tape_.backend());
    owners_.publish_parameters();
    owners_.publish_weights(tape_.backend(), is_quantizing());
    return before_clipping;
  });
  tokens_done_ += std::exchange(tokens_pending_, 0);
  return {rate, norm};
}

float Trainer::step() {
  const float loss = compute_gradients();
  update();
  return loss;
}

double Trainer::loss_on(std::span<const RaggedBatch> batches, const Progress& progress) {
  return loss_on(
      TokenLoss{options_.teacher, options_.learns_data}.on({batches.begin(), batches.end()}),
      progress);
}

double Trainer::loss_on(std::span<const MicroBatch> batches, const Progress& progress) {
  const StandardFloats mode;
  owners_.publish_weights(tape_.backend(), true);
  const double own =
      weighted_sum(*options_.ranks, batches, [&](const MicroBatch& batch, float /*share*/) {
        if (progress) progress(&batch - batches.data(), std::ssize(batches));
        return batch.loss(model_, scoring_tape_, 1, {});
      });
  return sum_over(*options_.ranks, own);
}

}  // namespace ingot::qat
