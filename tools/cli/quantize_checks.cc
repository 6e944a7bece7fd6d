#include "tools/cli/quantize_checks.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "ptq/evaluate.h"
#include "ptq/sensitivity.h"
#include "qat/batches.h"
#include "tools/cli/layer_text.h"
#include "tools/cli/progress_bar.h"
#include "tools/cli/speed.h"
#include "tools/report/report.h"

namespace ingot::cli {
namespace {

constexpr int64_t kReportSequences = 16;
constexpr int64_t kReportLength = 128;

std::vector<std::string> split(const std::optional<std::string>& list) {
  std::vector<std::string> parts;
  if (!list) return parts;
  for (const auto& part : std::views::split(*list, '|'))
    parts.emplace_back(part.begin(), part.end());
  return parts;
}

std::string continuation(const runtime::Model& model, const std::string& prompt, int64_t max_tokens,
                         const std::shared_ptr<Backend>& backend) {
  return runtime::Session(model, {backend}).generate(prompt, {max_tokens, Sampling()}).text;
}

report::ModelFigures figures_of(const runtime::Model& model, const ptq::Score& score,
                                int64_t length, const std::shared_ptr<Backend>& backend) {
  return {model.data().byte_size(), speed_of(model, backend, {SpeedTest::Kind::kPrefill, length}),
          speed_of(model, backend, {SpeedTest::Kind::kDecode, std::min<int64_t>(32, length)}),
          score.perplexity};
}

}  // namespace

std::vector<Prompt> parse_prompts(const QuantizeFlags& flags) {
  const std::vector<std::string> references = split(flags.references);
  std::vector<Prompt> prompts;
  for (const std::string& text : split(flags.prompts)) prompts.push_back({text});
  require(references.empty() || references.size() == prompts.size(),
          "there are {} prompts, but {} references", prompts.size(), references.size());
  for (size_t i = 0; i < references.size(); ++i) prompts[i].reference = references[i];
  return prompts;
}

void check_prompts(const std::vector<Prompt>& prompts, const runtime::Model& model) {
  for (size_t i = 0; i < prompts.size(); ++i) {
    with_subject(format("prompt {}", i + 1), [&] {
      model.transformer().check(model.tokenizer().encode(prompts[i].text), 0,
                                model.spec().max_positions);
    });
  }
}

Report run_prompts(const std::vector<Prompt>& prompts, const runtime::Model& model,
                   int64_t max_tokens, const std::shared_ptr<Backend>& backend) {
  // Keeps the weights on a device from one prompt's session to the next.
  const runtime::Transformer resident =
      model.transformer().on(prompts.empty() ? nullptr : backend->device());
  Report report = {Json::object()};
  std::string differences;
  for (const auto& [prompt, reference] : prompts) {
    const std::string text = continuation(model, prompt, max_tokens, backend);
    report.json["generations"].push_back({{"prompt", prompt}, {"text", text}});
    report.text += format("{}{}\n\n", prompt, text);
    if (reference && *reference != text && *reference != prompt + text) {
      differences += format("\nafter \"{}\" came \"{}\", not \"{}\"", prompt, text, *reference);
    }
  }
  require(differences.empty(),
          "the model's text differs from the references, so no file was written:{}", differences);
  return report;
}

std::string report_page(const CommonFlags& common, const QuantizeFlags& flags,
                        const ptq::Plan& plan, const std::vector<Prompt>& prompts,
                        const runtime::Model& original, const runtime::Model& quantized,
                        const std::shared_ptr<TrainingBackend>& backend) {
  const std::shared_ptr<Backend> forward(backend, &backend->forward());
  const int64_t length = std::min(kReportLength, original.spec().max_positions);
  qat::Teacher teacher(original, forward);
  // Not the seed that calibration's own text had.
  const std::vector<int32_t> tokens = qat::held_out_teacher_text(
      teacher, {kReportSequences, length, ~flags.seed}, ProgressBar("held-out text").callback());
  const ptq::Predictor predictor = ptq::predictor_of(quantized, {forward});
  const ptq::Scores scores =
      ptq::evaluate({&predictor, 1}, ptq::predictor_of(original, {forward}), tokens, length,
                    *backend, ProgressBar("scoring").callback());
  report::QuantizationReport page = {
      .model = common.model,
      .scheme = format("{} ({:.1f}% of parameters quantized)", plan.name,
                       100 * quantized.data().quantized_share()),
      .method = plan.recipe.method(),
      .recipe = quantized.data().info.recipe,
      .scored_on = format("{} held-out tokens of the float model's own text", tokens.size()),
      .original = figures_of(original, scores.reference.value_or(ptq::Score()), length, forward),
      .quantized = figures_of(quantized, scores.models[0], length, forward),
      .kl = scores.models[0].kl.value_or(NAN),
      .top1_agreement = scores.models[0].top1_agreement.value_or(NAN)};
  for (const auto& [name, error, inputs] :
       ptq::measure_sensitivity(original, quantized.data(),
                                std::span(tokens).first(tokens.size() / 2), length, backend)) {
    const auto percentile = [&](double share) {
      return inputs.range({ptq::RangeRule::Kind::kPercentile, share}, NumberFormat::kInt8);
    };
    const LinearWeights layer = runtime::linear_weights(quantized.data(), name);
    page.layers.push_back({name, scheme_text(layer), bits_per_weight(layer.weight), error,
                           percentile(50), percentile(99.9), percentile(100)});
  }
  for (const Prompt& prompt : prompts) {
    page.samples.push_back({prompt.text,
                            continuation(original, prompt.text, flags.max_tokens, forward),
                            continuation(quantized, prompt.text, flags.max_tokens, forward)});
  }
  return report::render_html(page);
}

}  // namespace ingot::cli
