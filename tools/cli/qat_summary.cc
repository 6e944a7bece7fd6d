#include "tools/cli/qat_summary.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "ptq/evaluate.h"
#include "tools/cli/outputs.h"
#include "tools/cli/progress_bar.h"
#include "tools/cli/speed.h"

namespace ingot::cli {
namespace {

// The mean over the tokens of both.
void merge(const ptq::Score& part, ptq::Score& total) {
  const double share = static_cast<double>(part.predictions) /
                       static_cast<double>(total.predictions + part.predictions);
  total.predictions += part.predictions;
  total.perplexity = std::pow(total.perplexity, 1 - share) * std::pow(part.perplexity, share);
  total.kl = std::lerp(total.kl.value_or(0), part.kl.value_or(0), share);
}

// The first model is the reference.
std::vector<ptq::Score> scores_of(std::span<const runtime::Model> models,
                                  std::span<const qat::Passage> passages,
                                  const runtime::SessionOptions& options,
                                  TrainingBackend& backend) {
  std::vector<ptq::Predictor> predictors;
  for (const runtime::Model& model : models)
    predictors.push_back(ptq::predictor_of(model, options));
  std::vector<ptq::Score> totals(models.size());
  ProgressBar bar("scoring");
  int64_t done = 0;
  for (const qat::Passage& passage : passages) {
    const std::span<const int32_t> tokens = passage.tokens;
    const int64_t skipped = passage.first_scored - 1;
    const auto window = tokens.subspan(skipped);
    // Each model reads the prompt too, and gives only the rows that predict the window.
    const auto after_prompt = [&](size_t model) -> ptq::Predictor {
      return [&, model](auto /*window*/) {
        return predictors[model](tokens.first(tokens.size() - 1))
            .slice_rows(skipped, std::ssize(window) - 1);
      };
    };
    std::vector<ptq::Predictor> compared;
    for (size_t i = 1; i < models.size(); ++i) compared.push_back(after_prompt(i));
    const ptq::Scores scores =
        ptq::evaluate(compared, after_prompt(0), window, std::ssize(window), backend);
    merge(scores.reference.value_or(ptq::Score()), totals[0]);
    for (size_t i = 1; i < models.size(); ++i) merge(scores.models[i - 1], totals[i]);
    bar.update(++done, std::ssize(passages));
  }
  return totals;
}

}  // namespace

Report compare_models(const ComparedModels& models, std::span<const qat::Passage> held_out,
                      std::string_view source, const qat::Run& run,
                      const std::shared_ptr<TrainingBackend>& backend) {
  if (held_out.empty())
    return {{{"held_out_tokens", 0}}, "Nothing was held out, so the models were not compared.\n"};
  const runtime::SessionOptions options = {{backend, &backend->forward()}, run.context()};
  std::vector all = {models.original, models.rounded, models.trained};
  if (models.start) all.push_back(*models.start);
  const std::vector<ptq::Score> scores = scores_of(all, held_out, options, *backend);

  Report report = {.text = format("{:16}{:>10}{:>9}{:>12}{:>17}\n", "", "weights", "KL",
                                  "perplexity", "decode tokens/s")};
  const auto add_row = [&](const char* key, std::string_view label, const runtime::Model& model,
                           const ptq::Score& score) {
    const int64_t bytes = model.data().byte_size();
    const double kl = score.kl.value_or(0);  // The reference's own is zero.
    const double speed =
        decode_speed(model, options.backend, {std::min<int64_t>(32, model.spec().max_positions)});
    report.json["comparison"][key] = {{"bytes", bytes},
                                      {"kl", kl},
                                      {"perplexity", score.perplexity},
                                      {"decode_tokens_per_s", speed}};
    report.text += format("{:16}{:>10}{:>9.4f}{:>12.2f}{:>17.0f}\n", label, size_text(bytes), kl,
                          score.perplexity, speed);
  };
  add_row("float", "float", models.original, scores[0]);
  add_row("rtn", "plain rounding", models.rounded, scores[1]);
  if (models.start) add_row("start", run.recipe().method(), *models.start, scores[3]);
  add_row("qat", "QAT", models.trained, scores[2]);
  report.json["held_out_tokens"] = scores[0].predictions;
  report.text += format("Scored on {} held-out tokens of {}.\n", scores[0].predictions, source);
  const auto loss_of = [&](const ptq::Score& score) {
    return run.loss() == "kl" ? score.kl.value_or(0) : score.perplexity;
  };
  const bool is_worse = loss_of(scores[2]) > loss_of(scores[models.start ? 3 : 1]);
  report.json["worse_than_start"] = is_worse;
  if (is_worse) {
    report.text +=
        "QAT ended worse than its start, which `quantize` makes. Try lower learning rates, or more "
        "steps or data.\n";
  }
  return report;
}

Report sample_text(const runtime::Model& model, const std::shared_ptr<Backend>& backend) {
  constexpr std::string_view kPrompt = "Once upon a time";
  if (!model.has_tokenizer()) return {Json::object()};
  const std::vector<int32_t> prompt = model.tokenizer().encode(kPrompt);
  if (prompt.empty() || std::ssize(prompt) > model.spec().max_positions) return {Json::object()};
  runtime::Session session(model, {.backend = backend});
  const std::string text = std::string(kPrompt) + session.generate(prompt, {48, Sampling()}).text;
  return {{{"sample", text}}, format("\n{}\n", text)};
}

}  // namespace ingot::cli
