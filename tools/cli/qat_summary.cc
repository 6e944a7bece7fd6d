#include "tools/cli/qat_summary.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "ptq/evaluate.h"
#include "ptq/recipe.h"
#include "tools/cli/answer_text.h"
#include "tools/cli/progress_bar.h"
#include "tools/cli/report_text.h"
#include "tools/cli/speed.h"

namespace ingot::cli {
namespace {

// The first model is the reference.
std::vector<ptq::Score> scores_of(std::span<const runtime::Model> models,
                                  const ptq::Passages& passages,
                                  const runtime::SessionOptions& options,
                                  TrainingBackend& backend) {
  std::vector<ptq::Predictor> predictors;
  for (const runtime::Model& model : models)
    predictors.push_back(ptq::predictor_of(model, options));
  ptq::Scores scores = ptq::evaluate(std::span(predictors).subspan(1), predictors.front(), passages,
                                     backend, ProgressBar("scoring").callback());
  scores.models.insert(scores.models.begin(), scores.reference.value_or(ptq::Score()));
  return scores.models;
}

void compare_answers(const ComparedModels& models, const ptq::Passages& questions,
                     const runtime::SessionOptions& options, report::Comparison& result) {
  const auto ask = [&](const runtime::Model& model, report::ComparedModel& row) {
    ProgressBar bar(row.label + " answers");
    qat::Answers answers =
        qat::answer(model, questions, {.session = options, .progress = bar.callback()});
    row.exact_match = answers.exact_match();
    row.ended = answers.ended();
    return answers;
  };
  const qat::Answers before = ask(models.original, result.models.front());
  const qat::Answers after = ask(models.trained, result.models.back());
  result.questions = questions.count;
  result.samples = samples_of(questions, models.trained.tokenizer(), after, before);
}

Report answers_table(const report::Comparison& comparison) {
  if (comparison.questions == 0) return {Json::object()};
  Report report = {{{"held_out_records", comparison.questions},
                    {"exact_match", comparison.models.back().exact_match.value_or(NAN)}},
                   format("\n{:16} {:>11} {:>14} {:>18}\n", "", "answer loss", "exactly right",
                          "end by themselves")};
  for (const report::ComparedModel& row : comparison.models) {
    if (!row.exact_match || !row.ended) continue;
    report.text += format("{:16} {:>11.4f} {:>14} {:>18}\n", row.label, std::log(row.perplexity),
                          report::share_text(*row.exact_match, comparison.questions),
                          report::share_text(*row.ended, comparison.questions));
  }
  for (const report::AnswerSample& sample : comparison.samples) {
    report.json["answer_samples"].push_back({{"prompt", sample.prompt},
                                             {"target", sample.target},
                                             {"float", sample.float_answer.value_or("")},
                                             {"qat", sample.answer}});
  }
  report.text += samples_text(comparison.samples) + "\n";
  return report;
}

}  // namespace

report::Comparison compare_models(const ComparedModels& models, const HeldOut& held_out,
                                  const qat::Run& run,
                                  const std::shared_ptr<TrainingBackend>& backend) {
  const runtime::SessionOptions options = {forward_of(backend)};
  std::vector all = {models.original, models.rounded, models.trained};
  report::Comparison result = {{{"float", "float"}, {"rtn", "plain rounding"}, {"qat", "QAT"}}};
  if (models.start) {
    all.insert(all.end() - 1, *models.start);
    result.models.insert(result.models.end() - 1,
                         {"start", run.given_start() != 0 ? "start" : run.recipe().method()});
  }
  const std::vector<ptq::Score> scores = scores_of(all, held_out.test.passages, options, *backend);
  for (size_t i = 0; i < all.size(); ++i) {
    report::ComparedModel& row = result.models[i];
    row.bytes = i == 0 ? all[i].data().byte_size() : models.file_bytes;
    row.kl = scores[i].kl.value_or(0);  // The reference's own is zero.
    row.perplexity = scores[i].perplexity;
    row.decode_tokens_per_s =
        speed_of(all[i], options.backend,
                 {SpeedTest::Kind::kDecode, std::min<int64_t>(32, all[i].spec().max_positions)});
  }
  result.tokens = scores[0].predictions;
  result.source = held_out.source;
  if (held_out.test.questions.count > 0)
    compare_answers(models, held_out.test.questions, options, result);
  if (held_out.general_text.count > 0) {
    const std::vector<ptq::Score> general =
        scores_of(all, held_out.general_text, options, *backend);
    for (size_t i = 0; i < all.size(); ++i) result.models[i].general_kl = general[i].kl.value_or(0);
  }
  const auto loss_of = [&](const report::ComparedModel& row) {
    return run.loss() == "kl" ? row.kl : row.perplexity;
  };
  result.is_worse_than_start =
      !(loss_of(result.models.back()) <= loss_of(result.models[all.size() - 2]));
  return result;
}

Report comparison_table(const report::Comparison& comparison) {
  if (comparison.models.empty()) return {{{"held_out_tokens", 0}}, comparison.verdict() + "\n"};
  Report report = {{{"held_out_tokens", comparison.tokens},
                    {"worse_than_start", comparison.is_worse_than_start}},
                   format("{:16}  {:>9}  {:>8}  {:>11}  {:>15}\n", "", "size", "KL", "perplexity",
                          "decode tokens/s")};
  for (const report::ComparedModel& row : comparison.models) {
    Json& figures =
        report.json["comparison"][row.key] = {{"bytes", row.bytes},
                                              {"kl", row.kl},
                                              {"perplexity", row.perplexity},
                                              {"decode_tokens_per_s", row.decode_tokens_per_s}};
    if (comparison.questions > 0) figures["answer_loss"] = std::log(row.perplexity);
    if (row.exact_match) figures["exact_match"] = *row.exact_match;
    if (row.ended) figures["ended"] = *row.ended;
    if (row.general_kl) figures["general_kl"] = *row.general_kl;
    const std::string perplexity =
        row.perplexity < 1e7 ? format("{:.2f}", row.perplexity) : format("{:.2e}", row.perplexity);
    report.text += format("{:16}  {:>9}  {:>8.4f}  {:>11}  {:>15.0f}\n", row.label,
                          size_text(row.bytes), row.kl, perplexity, row.decode_tokens_per_s);
  }
  report.text +=
      format("Scored on {} held-out tokens of {}.\n", comparison.tokens, comparison.source);
  append(report, answers_table(comparison));
  report.text += comparison.verdict() + "\n";
  if (const std::string forgetting = comparison.forgetting(); !forgetting.empty())
    report.text += forgetting + "\n";
  return report;
}

std::string training_page(report::TrainingReport page, const qat::TrainerState& state) {
  page.loss = state.run().loss() == "kl" ? "KL to float" : "Cross-entropy";
  page.recipe = ptq::to_text(state.run().recipe());
  for (const qat::Metrics& metrics : state.history()) {
    const auto step = static_cast<double>(metrics.step());
    if (metrics.has_validation_loss())
      page.validation_losses.push_back({step, metrics.validation_loss()});
    if (!metrics.has_loss()) continue;
    page.losses.push_back({step, metrics.loss()});
    page.learning_rates.push_back({step, metrics.learning_rate()});
    page.gradient_norms.push_back({step, metrics.gradient_norm()});
  }
  return render_html(page);
}

Report sample_text(const runtime::Model& model, const std::shared_ptr<Backend>& backend) {
  constexpr std::string_view kPrompt = "Once upon a time";
  if (!model.has_tokenizer()) return {Json::object()};
  const std::vector<int32_t> prompt = model.tokenizer().encode_prompt(kPrompt);
  if (prompt.empty() || std::ssize(prompt) > model.spec().max_positions) return {Json::object()};
  runtime::Session session(model, {.backend = backend});
  const std::string text = std::string(kPrompt) + session.generate(prompt, {48, Sampling()}).text;
  return {{{"sample", text}}, format("\n{}\n", text)};
}

}  // namespace ingot::cli
