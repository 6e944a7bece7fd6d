#include <algorithm>
#include <cmath>
#include <iostream>
#include <memory>
#include <utility>

#include "core/io/safetensors.h"
#include "ptq/evaluate.h"
#include "ptq/job/data_files.h"
#include "ptq/job/inputs.h"
#include "ptq/job/outputs.h"
#include "qat/answers.h"
#include "qat/checkpoint.h"
#include "qat/job/open_model.h"
#include "qat/job/verdict.h"
#include "qat/prepare.h"
#include "runtime/model/health.h"
#include "runtime/split.h"
#include "tools/cli/answer_text.h"
#include "tools/cli/commands.h"
#include "tools/cli/eval_encoder.h"
#include "tools/cli/inputs.h"
#include "tools/cli/report_text.h"

namespace ingot::cli {
namespace {

struct Subject {
  std::string path;
  runtime::Model model;
  runtime::SessionOptions session;
  ptq::Predictor predictor;
};

// A language model's checkpoint is scored through the training path, a window at a time, unless it
// is split.
Subject load_subject(const std::string& name, const std::optional<std::string>& adapter,
                     const EvalFlags& flags, ptq::Job& job, const Mesh& mesh,
                     const std::shared_ptr<TrainingBackend>& backend) {
  const std::filesystem::path path = ptq::locate_model(name, job);
  ThreadPool& threads = backend->forward().threads();
  if (qat::is_checkpoint(path) && !mesh.splits_model() && !adapter) {
    auto prepared = std::make_shared<qat::LanguageModel>(qat::read_checkpoint(path).model);
    const runtime::Model converted = qat::convert(*prepared, threads);
    if (converted.spec().encoder) return {path, converted};
    prepared->move_to(backend->forward().device());
    return {path,
            converted,
            {forward_of(backend), 0, flags.chunk},
            [=](std::span<const int32_t> window, int64_t first_row) {
              Tape tape(backend, Tape::Mode::kForwardOnly);
              return prepared->logits(tape, window, std::ssize(window))
                  .value()
                  .slice_rows(first_row, std::ssize(window) - first_row);
            }};
  }
  ptq::verify_download(path, job);
  runtime::Model model = qat::open_model(path, job, flags.dtype);
  if (adapter) model = qat::with_adapter(model, *adapter);
  model.data().verify();  // Its message names the file already.
  with_subject(name, [&] { runtime::check_values(model.data()); });
  const runtime::SessionOptions options = {.backend = forward_of(backend),
                                           .chunk = flags.chunk,
                                           .shard = runtime::split_model(model.data(), mesh)};
  return {path, model, options, model.spec().encoder ? nullptr : ptq::predictor_of(model, options)};
}

Report report_of(const ptq::Scores& scores) {
  const ptq::Score& score = scores.models.front();
  for (const double figure :
       {score.perplexity, score.kl.value_or(0), scores.reference.value_or(score).perplexity}) {
    if (std::isfinite(figure)) continue;
    fail(ErrorCode::kNumeric,
         "the scores are too large for a number: a model gives the text no chance at all, so its "
         "weights are ruined");
  }
  Report report = {{{"predictions", score.predictions}, {"perplexity", score.perplexity}},
                   format("predictions           {}\nperplexity            {:.4f}\n",
                          score.predictions, score.perplexity)};
  if (scores.reference && score.kl && score.top1_agreement) {
    report.json["reference_perplexity"] = scores.reference->perplexity;
    report.json["kl"] = *score.kl;
    report.json["top1_agreement"] = *score.top1_agreement;
    report.text += format(
        "reference perplexity  {:.4f}\nKL, in nats           {:.5f}\ntop-1 agreement       "
        "{:.2f}%\n",
        scores.reference->perplexity, *score.kl, 100 * *score.top1_agreement);
  }
  return report;
}

// A window of a text has `context` tokens. Records are whole, unless a flag limits them too.
ptq::Dataset read_test_data(const EvalFlags& flags, const runtime::Model& model, int64_t context,
                            int64_t limit, const ptq::Job& job) {
  ptq::Dataset data = ptq::read_dataset(flags.data, ptq::encoding_for(model, flags.chat),
                                        {.length = context,
                                         .longest_record = flags.context.value_or(limit),
                                         .keeps_records_whole = !flags.context,
                                         .shortest_text = 2,
                                         .reading = {flags.text_column}},
                                        job);
  const ptq::Dataset::Summary& summary = data.summary();
  require(!flags.answers || summary.has_prompts,
          "--answers needs records with a prompt and an answer, and {} has none", flags.data);
  require(!flags.answers || summary.cut_records == 0,
          "--answers needs whole records, and --context {} cuts {} of them", context,
          summary.cut_records);
  return data;
}

bool read_alike(const runtime::Model& first, const runtime::Model& second,
                const ptq::Passages& passages) {
  if (first.spec().vocabulary != second.spec().vocabulary) return false;
  for (int64_t i = 0; first.has_tokenizer() && second.has_tokenizer() && i < passages.count; ++i) {
    const std::vector<int32_t> tokens = passages.at(i).tokens;
    if (first.tokenizer().decode(tokens) != second.tokenizer().decode(tokens)) return false;
  }
  return true;
}

Report answers_report(const Subject& subject, const ptq::Passages& questions,
                      const EvalFlags& flags, const Mesh& mesh, const ptq::Job& job) {
  require(questions.count > 0, "--max-tokens leaves no whole record with an answer");
  const qat::Answers answers =
      qat::answer(subject.model, questions,
                  {subject.session, flags.max_answer_tokens, job.progress("answering"), mesh});
  Report report = {{{"exact_match", answers.exact_match()}, {"ended", answers.ended()}},
                   format("exactly right         {}\nend by themselves     {}\n",
                          report::share_text(answers.exact_match(), questions.count),
                          report::share_text(answers.ended(), questions.count))};
  for (const qat::Answer& answer : answers.all) {
    report.json["answers"].push_back({{"text", answer.text},
                                      {"target", answer.target},
                                      {"is_exact", answer.is_exact},
                                      {"has_ended", answer.has_ended}});
  }
  report.text += samples_text(qat::samples_of(questions, subject.model.tokenizer(), answers));
  return report;
}

}  // namespace

Report run_eval(const CommonFlags& common, const EvalFlags& flags) {
  const std::shared_ptr<TrainingBackend> backend = common.job->make_training_backend();
  ptq::Job& job = *common.job;
  const Mesh& mesh = job.make_mesh(forward_of(backend));
  const Subject subject = load_subject(common.model, flags.adapter, flags, job, mesh, backend);
  int64_t limit = subject.model.spec().max_positions;
  std::optional<Subject> reference;
  if (flags.reference) {
    reference = load_subject(*flags.reference, std::nullopt, flags, job, mesh, backend);
    limit = std::min(limit, reference->model.spec().max_positions);
  }
  if (subject.model.spec().encoder)
    return evaluate_encoder(subject.model,
                            reference ? std::optional(reference->model) : std::nullopt, flags, job);
  if (reference) reference->model.spec().check_task(runtime::Task::kGenerate);
  const auto either = [&](const auto& holds) {
    return holds(subject) || (reference && holds(*reference));
  };
  note_unused_dtype(flags.dtype,
                    either([](const Subject& s) { return !s.model.data().is_quantized(); }));
  if (flags.chunk && !mesh.splits_model() &&
      !either([](const Subject& s) { return !qat::is_checkpoint(s.path); })) {
    std::cerr << "A checkpoint reads whole windows, so --chunk went unused.\n";
  }
  const int64_t context = flags.context.value_or(std::min(kDefaultEvalContext, limit));
  require(context <= limit, "--context {} passes the model's limit of {} tokens", context, limit);

  const int64_t most_tokens = flags.max_tokens.value_or(INT64_MAX);
  std::optional<ptq::Dataset> data;
  ptq::TestSet test;
  if (flags.data_is_ids) {
    std::vector<int32_t> tokens = read_token_ids(subject.model, flags.data, 2);
    tokens.resize(std::min(std::ssize(tokens), most_tokens));
    test.passages = ptq::windows_of(std::move(tokens), context);
  } else {
    test = data.emplace(read_test_data(flags, subject.model, context, limit, job))
               .as_test_set(most_tokens);
  }
  require(!reference || read_alike(subject.model, reference->model, test.passages),
          "{} and the reference {} have different vocabularies", common.model,
          flags.reference.value_or(""));

  if (flags.save_logits && mesh.replicas->rank() == 0) {
    if (job.is_first())
      ptq::check_output(job, *flags.save_logits,
                        {flags.data, subject.path, reference ? reference->path : subject.path});
    const std::vector<int32_t> tokens = test.passages.at(0).tokens;
    const auto window = std::span(tokens).first(std::min(limit, std::ssize(tokens)));
    const Tensor logits = subject.predictor(window, 0).on_host();
    const auto finish_the_file = job.defer_exit();
    if (job.is_first())
      write_safetensors(
          *flags.save_logits,
          {{{"tokens", Tensor::from(window, {std::ssize(window)})}, {"logits", logits}}});
  }
  Report report = report_of(ptq::evaluate({&subject.predictor, 1},
                                          reference ? reference->predictor : ptq::Predictor(),
                                          test.passages, *backend, job.progress("scoring"), mesh));
  if (data && data->summary().records > 0) report.json["records"] = data->summary().records;
  if (flags.answers) append(report, answers_report(subject, test.questions, flags, mesh, job));
  return report;
}

}  // namespace ingot::cli
