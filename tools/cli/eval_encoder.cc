#include "tools/cli/eval_encoder.h"

#include <vector>

#include "ptq/evaluate_encoder.h"
#include "ptq/job/encoder_job.h"

namespace ingot::cli {
namespace {

// Whether the two have one task, and make the same tokens of every example.
void check_comparable(const ptq::EncoderTask& task, const runtime::Encoder& reference,
                      std::span<const ptq::Example> examples, int64_t max_tokens) {
  const runtime::Encoder& own = task.encoder();
  require(own.spec().task == reference.spec().task &&
              own.spec().labels == reference.spec().labels && own.width() == reference.width(),
          "it has another head than the model, so their outputs cannot be compared");
  const ptq::EncoderTask ours(own, max_tokens);
  const ptq::EncoderTask theirs(reference, max_tokens);
  for (const ptq::Example& example : examples) {
    ptq::ExampleBatch first;
    ptq::ExampleBatch second;
    ours.add(example, first);
    theirs.add(example, second);
    require(first.texts == second.texts, "it reads '{:.60}' as other tokens than the model does",
            example.texts.front());
  }
}

}  // namespace

Report evaluate_encoder(const runtime::Model& model, const std::optional<runtime::Model>& reference,
                        const EvalFlags& flags, const ptq::Job& job) {
  ptq::refuse_for_encoders(
      {{flags.answers, "--answers"},
       {flags.data_is_ids, "--ids"},
       {flags.chunk.has_value(), "--chunk"},
       {flags.save_logits.has_value(), "--save-logits"},
       {flags.chat.format || !flags.chat.variables.empty(), "a chat template"}});
  if (!job.is_first()) return {};
  const runtime::EncoderOptions options = {job.make_backend()};
  const runtime::Encoder encoder(model, options);
  const int64_t context = flags.context.value_or(0);
  const ptq::ExampleSet set = ptq::read_example_set(flags.data, {flags.text_column}, job);
  const ptq::EncoderTask task =
      flags.reference
          ? ptq::task_or_texts(encoder, context, set, job)
          : with_subject(flags.data, [&] { return ptq::task_of(encoder, context, set, job); });
  require(flags.reference || task.goal() != ptq::Goal::kNone,
          "{} has no 'label' or 'score' to judge by; add one, or compare with a --reference",
          flags.data);

  std::span<const ptq::Example> examples = set.examples;
  int64_t cut = 0;
  size_t count = 0;
  for (int64_t tokens = 0; count < examples.size() && tokens < flags.max_tokens.value_or(INT64_MAX);
       ++count) {
    ptq::ExampleBatch batch;
    with_subject(format("{}, example {}", flags.data, count + 1),
                 [&] { task.add(examples[count], batch); });
    tokens += std::ssize(batch.texts.tokens);
    cut += batch.cut_texts;
  }
  examples = examples.first(count);
  if (cut > 0) job.note(format("{} texts are too long, and are cut.", cut));

  std::vector<runtime::Encoder> models = {encoder};
  if (reference) {
    with_subject("--reference", [&] {
      check_comparable(task, models.emplace_back(*reference, options), examples, context);
    });
  }
  const std::vector<ptq::EncoderScore> scores = ptq::evaluate_encoders(
      models, flags.reference ? &models.back() : nullptr, task, examples, job.progress("scoring"));
  std::vector<report::Figure> figures = scores.front().figures;
  require(!figures.empty(), "the targets of {} are all alike, so there is no measure of the task",
          flags.data);
  if (flags.reference && scores.front().measure && scores.back().measure) {
    const report::Figure& theirs = scores.back().figures.front();
    figures.insert(figures.begin() + 1, {"reference_" + theirs.key, "reference " + theirs.label,
                                         theirs.value, theirs.is_share});
  }
  Report report = {{{"records", count}}, format("{:22}{}\n", "examples", count)};
  for (const report::Figure& figure : figures) {
    report.json[figure.key] = figure.value;
    report.text += format("{:22}{}\n", figure.label, figure.text());
  }
  return report;
}

}  // namespace ingot::cli
