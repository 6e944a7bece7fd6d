#include "qat/job/schedule.h"

#include <algorithm>
#include <cmath>

#include "ptq/memory_estimate.h"
#include "ptq/speed.h"
#include "qat/teacher.h"

namespace ingot::qat {
namespace {

constexpr int64_t kDefaultBlockWindows = 96;
constexpr int64_t kProbeTokens = 256;
// What a trained token costs, with its share of a start, in float forward passes.
constexpr double kForwardPassesPerToken = 4;

// What the blocks spend on a token of their text, at the least, in forward passes in 8 bits.
constexpr double kFewestPassesToDistil = 4;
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

}  // namespace

bool asks_for_steps(const Request& request) {
  return request.steps || request.epochs || request.batch || request.accumulate || request.train ||
         request.learning_rate || request.scale_learning_rate || request.code_learning_rate ||
         request.quantize_after || request.optimizer;
}

void choose_stages(const Request& request, const ptq::Recipe& recipe,
                   const runtime::ModelData& model, Run& run) {
  run.set_chose_stages(true);
  run.set_has_few_bits(bits_per_weight(recipe, model) < kFewestBitsWithoutSteps);
  set_block_windows(run.calibration_windows(), run);
  const int64_t sequences = run.has_few_bits() ? 2 : 1;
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

bool times_block_text(const Request& request, const Run& run) {
  return run.chose_stages() && request.minutes && !request.calibration_windows;
}

void choose_block_text(const Request& request, const runtime::Model& model,
                       const std::shared_ptr<Backend>& backend, int ranks, Run& run) {
  if (!times_block_text(request, run))
    return set_block_windows(request.calibration_windows.value_or(kDefaultBlockWindows), run);
  const double passes =
      ranks * tokens_within(request.minutes.value(),
                            in_eight_bits(model.data(), backend->threads()), backend);
  const double windows = passes / kFewestPassesToDistil /
                         static_cast<double>(ptq::window_length(model.spec().max_positions));
  set_block_windows(
      std::llround(std::clamp<double>(windows, kFewestBlockWindows, kMostBlockWindows)), run);
}

void set_block_windows(int64_t windows, Run& run) {
  run.set_calibration_windows(windows);
  run.set_share_of_steps(run.has_few_bits()                   ? kShareOfStepsWithFewBits
                         : windows > kMostWindowsWithoutSteps ? kShareOfStepsAfterMuchText
                                                              : 0);
  run.set_steps(run.share_of_steps() > 0 ? kStepsAfterBlocks : 0);
}

}  // namespace ingot::qat
