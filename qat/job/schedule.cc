#include "qat/job/schedule.h"

#include <algorithm>
#include <cmath>

#include "ptq/memory_estimate.h"
#include "ptq/speed.h"
#include "qat/memory_estimate.h"
#include "qat/teacher.h"

namespace ingot::qat {
namespace {

constexpr int64_t kDefaultBlockWindows = 96;
constexpr int64_t kProbeTokens = 256;
// What a trained token costs, with its share of a start, in float forward passes.
constexpr double kForwardPassesPerToken = 4;

// What a token costs in each stage, in forward passes in 8 bits. They err low, since the blocks can
// read less of the text but not more.
constexpr double kPassesToWrite = 1.45;
constexpr double kPassesForGradients = 3;
constexpr double kPassesToDistil = 4.2;
constexpr double kPassesToHoldOut = 6;
// Rounding every layer takes as long as a pass over this many tokens.
constexpr double kTokensToSolve = 12'000;
// With a million tokens, little is left that more would gain.
constexpr int64_t kMostBlockWindows = 2048;

// With fewer bits, errors no longer add up linearly, and a model's scales and norms can make up for
// some of that.
constexpr double kFewestBitsWithoutSteps = 3.2;
constexpr double kShareOfStepsWithFewBits = 0.3;
// From here on, twice the text gains the blocks about as much as a few steps do.
constexpr int64_t kMostWindowsWithoutSteps = 512;
constexpr double kShareOfStepsAfterMuchText = 0.1;
constexpr int64_t kStepsAfterBlocks = 48;
constexpr float kScaleRateAfterBlocks = 5e-4f;

double bits_per_weight(const ptq::Recipe& recipe, const runtime::ModelData& model) {
  if (recipe.bits() != 0) return recipe.bits();
  int64_t weights = 0;
  for (const auto& [name, weight] : model.parameters) weights += weight.rows() * weight.columns();
  const int64_t bytes = recipe.size() != 0
                            ? static_cast<int64_t>(recipe.size())
                            : ptq::result_bytes(model, ptq::plan_of(recipe, model.info.spec));
  return 8 * static_cast<double>(bytes) / static_cast<double>(weights);
}

double tokens_within(double minutes, const runtime::Model& model,
                     const std::shared_ptr<Backend>& backend) {
  const int64_t tokens = std::min(kProbeTokens, model.spec().max_positions);
  return 60 * minutes * ptq::speed_of(model, backend, {ptq::SpeedTest::Kind::kPrefill, tokens});
}

int64_t block_windows_within(double minutes, const Run& run, const runtime::Model& model,
                             const std::optional<ptq::Dataset>& data,
                             const std::shared_ptr<Backend>& backend, int ranks) {
  const double passes =
      ranks * tokens_within(minutes * (1 - run.share_of_steps()),
                            in_eight_bits(model.data(), backend->threads()), backend) -
      kTokensToSolve - kPassesToHoldOut * static_cast<double>(ranks * run.eval_tokens());
  const auto length = static_cast<double>(ptq::window_length(model.spec().max_positions));
  const double given = data ? static_cast<double>(data->summary().tokens) : 0;
  const double own_share = std::max(run.own_text(), ptq::kDefaultOwnCalibration);
  Run tried = run;
  for (int64_t windows = kMostBlockWindows; windows > kFewestBlockWindows; --windows) {
    tried.set_calibration_windows(windows);
    const double tokens = static_cast<double>(windows) * length;
    if (kPassesToWrite * std::max(own_share * tokens, tokens - given) + kPassesToDistil * tokens +
            kPassesForGradients * static_cast<double>(gradient_windows(tried)) * length <=
        passes)
      return windows;
  }
  return kFewestBlockWindows;
}

}  // namespace

bool asks_for_steps(const Request& request) {
  return request.steps || request.epochs || request.batch || request.accumulate || request.train ||
         request.learning_rate || request.scale_learning_rate || request.code_learning_rate ||
         request.quantize_after || request.optimizer;
}

void choose_stages(const Request& request, const ptq::Recipe& recipe,
                   const runtime::ModelData& model, Run& run) {
  const bool takes_steps = bits_per_weight(recipe, model) < kFewestBitsWithoutSteps;
  run.set_chose_stages(true);
  run.set_steps(takes_steps ? kStepsAfterBlocks : 0);
  run.set_share_of_steps(takes_steps ? kShareOfStepsWithFewBits : 0);
  const int64_t sequences = takes_steps ? 2 : 1;
  if (!request.context)
    run.set_context(
        std::min(ptq::kCalibrationWindowLength / sequences, model.info.spec.max_positions));
  run.set_batch(sequences);
  run.set_train(name_in(kTrainNames, Train::kScales));
  run.set_scale_learning_rate(kScaleRateAfterBlocks);
  if (request.data && !request.own_text) run.set_own_text(ptq::kDefaultOwnCalibration);
}

double tokens_per_step(const Run& run) {
  return static_cast<double>(run.accumulate() * run.batch()) * static_cast<double>(run.context());
}

int64_t steps_within(double minutes, const Run& run, const runtime::Model& model,
                     const std::shared_ptr<Backend>& backend) {
  return std::llround(std::max(
      1.0, tokens_within(minutes, model, backend) / kForwardPassesPerToken / tokens_per_step(run)));
}

void choose_block_text(const Request& request, const runtime::Model& model,
                       const std::optional<ptq::Dataset>& data,
                       const std::shared_ptr<Backend>& backend, int ranks, Run& run) {
  const bool follows_clock = request.minutes && !request.calibration_windows;
  int64_t windows = follows_clock
                        ? block_windows_within(*request.minutes, run, model, data, backend, ranks)
                        : request.calibration_windows.value_or(kDefaultBlockWindows);
  if (follows_clock && run.steps() == 0 && windows > kMostWindowsWithoutSteps) {
    windows = std::max<int64_t>(
        kMostWindowsWithoutSteps,
        std::llround(static_cast<double>(windows) * (1 - kShareOfStepsAfterMuchText)));
  }
  set_block_windows(windows, run);
}

void set_block_windows(int64_t windows, Run& run) {
  run.set_calibration_windows(windows);
  if (run.share_of_steps() == kShareOfStepsWithFewBits) return;
  const bool takes_steps = windows > kMostWindowsWithoutSteps;
  run.set_steps(takes_steps ? kStepsAfterBlocks : 0);
  run.set_share_of_steps(takes_steps ? kShareOfStepsAfterMuchText : 0);
}

}  // namespace ingot::qat
