#include "qat/job/verdict.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "ptq/evaluate.h"
#include "ptq/recipe.h"
#include "ptq/speed.h"
#include "qat/checkpoint.h"

namespace ingot::qat {
namespace {

constexpr size_t kSamples = 4;
constexpr size_t kMostWrongSamples = 3;  // Unless too few are right.

// The first model is the reference.
std::vector<ptq::Score> scores_of(std::span<const runtime::Model> models,
                                  const ptq::Passages& passages,
                                  const runtime::SessionOptions& options, TrainingBackend& backend,
                                  const Progress& progress) {
  std::vector<ptq::Predictor> predictors;
  for (const runtime::Model& model : models)
    predictors.push_back(ptq::predictor_of(model, options));
  ptq::Scores scores = ptq::evaluate(std::span(predictors).subspan(1), predictors.front(), passages,
                                     backend, progress);
  scores.models.insert(scores.models.begin(), scores.reference.value_or(ptq::Score()));
  return scores.models;
}

void compare_answers(const ComparedModels& models, const ptq::Passages& questions,
                     const runtime::SessionOptions& options, report::Comparison& result,
                     const ptq::Job& job) {
  const auto ask = [&](const runtime::Model& model, report::ComparedModel& row) {
    Answers answers = answer(
        model, questions, {.session = options, .progress = job.progress(row.label + " answers")});
    row.exact_match = answers.exact_match();
    row.ended = answers.ended();
    return answers;
  };
  const Answers before = ask(models.original, result.models.front());
  const Answers after = ask(models.trained, result.models.back());
  result.questions = questions.count;
  result.samples = samples_of(questions, models.trained.tokenizer(), after, before);
}

}  // namespace

double HeldOut::closing_tokens(double each) const {
  // Answering a question, in float and after QAT, takes as long as training on this many.
  constexpr double kTokensPerQuestion = 100;
  double tokens = 0;
  for (const ptq::Passages* passages : {&test.passages, &general_text}) {
    for (int64_t i = 0; i < passages->count; ++i)
      tokens += static_cast<double>(passages->at(i).tokens.size());
  }
  return each * tokens + kTokensPerQuestion * static_cast<double>(test.questions.count);
}

report::Comparison compare_models(const ComparedModels& models, const HeldOut& held_out,
                                  const Run& run, const std::shared_ptr<TrainingBackend>& backend,
                                  const ptq::Job& job) {
  const runtime::SessionOptions options = {forward_of(backend)};
  std::vector all = {models.original, models.rounded, models.trained};
  report::Comparison result = {{{"float", "float"}, {"rtn", "plain rounding"}, {"qat", "QAT"}}};
  if (models.start) {
    all.insert(all.end() - 1, *models.start);
    result.models.insert(result.models.end() - 1,
                         {"start", run.given_start() != 0 ? "start"
                                   : run.distils_blocks() ? "blocks"
                                                          : run.recipe().method()});
  }
  const std::vector<ptq::Score> scores =
      scores_of(all, held_out.test.passages, options, *backend, job.progress("scoring"));
  for (size_t i = 0; i < all.size(); ++i) {
    report::ComparedModel& row = result.models[i];
    row.bytes = i == 0 ? all[i].data().byte_size() : models.file_bytes;
    row.kl = scores[i].kl.value_or(0);  // The reference's own is zero.
    row.perplexity = scores[i].perplexity;
    row.decode_tokens_per_s = ptq::speed_of(
        all[i], options.backend,
        {ptq::SpeedTest::Kind::kDecode, std::min<int64_t>(32, all[i].spec().max_positions)});
  }
  result.tokens = scores[0].predictions;
  result.source = held_out.source;
  if (held_out.test.questions.count > 0)
    compare_answers(models, held_out.test.questions, options, result, job);
  if (held_out.general_text.count > 0) {
    const std::vector<ptq::Score> general =
        scores_of(all, held_out.general_text, options, *backend, job.progress("scoring"));
    for (size_t i = 0; i < all.size(); ++i) result.models[i].general_kl = general[i].kl.value_or(0);
  }
  const auto figure_of = [&](const report::ComparedModel& row) {
    return loss_of(run) == Loss::kKl ? row.kl : row.perplexity;
  };
  result.is_worse_than_start =
      !(figure_of(result.models.back()) <= figure_of(result.models[all.size() - 2]));
  return result;
}

bool is_further_than(const runtime::Model& start, const runtime::Model& trained,
                     const runtime::Model& teacher, const HeldOut& held_out,
                     const std::shared_ptr<TrainingBackend>& backend) {
  constexpr int64_t kEnoughTokens = 4096;
  ptq::Passages passages = {0, held_out.test.passages.at};
  for (int64_t tokens = 0; passages.count < held_out.test.passages.count && tokens < kEnoughTokens;)
    tokens += std::ssize(passages.at(passages.count++).tokens);
  backend->buffers().clear();  // The steps are done with them.
  const std::vector<ptq::Score> scores =
      scores_of({{teacher, start, trained}}, passages, {forward_of(backend)}, *backend, {});
  return !(scores[2].kl.value_or(NAN) <= scores[1].kl.value_or(NAN));
}

std::vector<report::AnswerSample> samples_of(const ptq::Passages& questions,
                                             const runtime::Tokenizer& tokenizer,
                                             const Answers& answers, const Answers& before) {
  const bool any_right = std::ranges::any_of(answers.all, &Answer::is_exact);
  std::vector<report::AnswerSample> samples;
  for (const bool is_exact : {false, true}) {
    const size_t most = !is_exact && any_right ? kMostWrongSamples : kSamples;
    for (size_t i = 0; i < answers.all.size() && samples.size() < most; ++i) {
      const Answer& answer = answers.all[i];
      if (answer.is_exact != is_exact) continue;
      samples.push_back({prompt_of(questions.at(static_cast<int64_t>(i)), tokenizer), answer.target,
                         answer.text, answer.is_exact, answer.has_ended});
      if (i < before.all.size()) samples.back().float_answer = before.all[i].text;
    }
  }
  return samples;
}

std::string training_page(report::TrainingReport page, const TrainerState& state) {
  page.loss = page.comparison.examples > 0        ? "Loss"
              : loss_of(state.run()) == Loss::kKl ? "KL to float"
                                                  : "Cross-entropy";
  page.recipe = ptq::to_text(state.run().recipe());
  for (const Metrics& metrics : state.history()) {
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

std::string sample_text(const runtime::Model& model, const std::shared_ptr<Backend>& backend) {
  constexpr std::string_view kPrompt = "Once upon a time";
  if (!model.has_tokenizer()) return "";
  const std::vector<int32_t> prompt = model.tokenizer().encode_prompt(kPrompt);
  if (prompt.empty() || std::ssize(prompt) > model.spec().max_positions) return "";
  runtime::Session session(model, {.backend = backend});
  return std::string(kPrompt) + session.generate(prompt, {48, Sampling()}).text;
}

}  // namespace ingot::qat
