#include "ptq/job/report_page.h"

#include <algorithm>
#include <cmath>

#include "ptq/evaluate.h"
#include "ptq/job/budget.h"
#include "ptq/job/prompts.h"
#include "ptq/report/layer_text.h"
#include "ptq/report/report.h"
#include "ptq/sensitivity.h"
#include "ptq/speed.h"
#include "ptq/text_sampler.h"

namespace ingot::ptq {
namespace {

constexpr int64_t kReportSequences = 16;
constexpr int64_t kReportLength = 128;

report::ModelFigures figures_of(const runtime::Model& model, const Score& score, int64_t length,
                                const std::shared_ptr<Backend>& backend) {
  return {model.data().byte_size(), speed_of(model, backend, {SpeedTest::Kind::kPrefill, length}),
          speed_of(model, backend, {SpeedTest::Kind::kDecode, std::min<int64_t>(32, length)}),
          score.perplexity};
}

}  // namespace

std::string report_page(const Request& request, const Job& job, const Plan& plan,
                        const std::optional<Mix>& mix, const runtime::Model& original,
                        const runtime::Model& quantized,
                        const std::shared_ptr<TrainingBackend>& backend) {
  const std::shared_ptr<Backend> forward = forward_of(backend);
  const int64_t length = std::min(kReportLength, original.spec().max_positions);
  TextSampler sampler(original, forward);
  // Not the seed that calibration's own text had.
  const std::vector<int32_t> tokens = sampler.held_out_text(
      kReportSequences, length, ~request.seed, *alone(), job.progress("held-out text"));
  const Predictor predictor = predictor_of(quantized, {forward});
  const Scores scores = evaluate({&predictor, 1}, predictor_of(original, {forward}), tokens, length,
                                 *backend, job.progress("scoring"));
  report::QuantizationReport page = {
      .model = request.model,
      .scheme = format("{} ({:.1f}% of parameters quantized)", plan.name,
                       100 * quantized.data().quantized_share()),
      .method = plan.recipe.method(),
      .recipe = quantized.data().info.recipe,
      .scored_on = format("{} held-out tokens of the float model's own text", tokens.size()),
      .original = figures_of(original, scores.reference.value_or(Score()), length, forward),
      .quantized = figures_of(quantized, scores.models[0], length, forward),
      .kl = scores.models[0].kl.value_or(NAN),
      .top1_agreement = scores.models[0].top1_agreement.value_or(NAN)};
  for (const auto& [name, error, inputs] :
       measure_sensitivity(original, quantized.data(), std::span(tokens).first(tokens.size() / 2),
                           length, backend)) {
    const auto percentile = [&](double share) {
      return inputs.range({RangeRule::Kind::kPercentile, share}, NumberFormat::kInt8);
    };
    const LinearWeights layer = runtime::linear_weights(quantized.data(), name);
    page.layers.push_back({name, report::scheme_text(layer), report::bits_per_weight(layer.weight),
                           error, percentile(50), percentile(99.9), percentile(100)});
  }
  if (mix) page.mix = mix_figures(*mix, quantized.data(), page.kl);
  for (const Prompt& prompt : request.prompts) {
    page.samples.push_back({prompt.text,
                            continuation(original, prompt.text, request.max_tokens, forward),
                            continuation(quantized, prompt.text, request.max_tokens, forward)});
  }
  return report::render_html(page);
}

}  // namespace ingot::ptq
