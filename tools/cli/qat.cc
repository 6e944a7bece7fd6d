#include <cmath>

#include "qat/job/run.h"
#include "tools/cli/answer_text.h"
#include "tools/cli/commands.h"
#include "tools/cli/report_text.h"

namespace ingot::cli {
namespace {

Report training_report(const qat::Result& result) {
  const qat::TrainerState& state = result.state;
  const qat::Run& run = state.run();
  Report report = {{{"scheme", result.scheme},
                    {"method", run.recipe().method()},
                    {"steps", run.steps()},
                    {"learning_rate", run.learning_rate()}}};
  if (run.distils_blocks()) {
    const double speed = static_cast<double>(state.block_tokens()) / state.block_seconds();
    const std::vector<report::ComparedModel>& models = result.comparison.models;
    // Any steps have their own figures for the last two.
    append(report, {{{"block_tokens", state.block_tokens()},
                     {"tokens_per_s", speed},
                     {"final_loss", models.empty() ? NAN : models.back().kl}},
                    format("Distilled {} blocks on {} tokens, at {:.0f} tokens/s.\n",
                           state.blocks_done(), state.block_tokens(), speed)});
  }
  if (run.steps() > 0) {
    const qat::Metrics& last = *state.history().rbegin();
    const double speed = static_cast<double>(last.tokens()) / last.seconds();
    append(report, {{{"tokens_per_s", speed}, {"final_loss", last.loss()}},
                    format("Trained {} steps at {:.0f} tokens/s; the last loss was {:.4f}.\n",
                           run.steps(), speed, last.loss())});
  }
  report.text += "\n";
  if (run.epochs() > 0) report.json["epochs"] = run.epochs();
  if (run.data() != 0)
    report.json.update({{"records", run.data_records()}, {"data_tokens", run.data_tokens()}});
  if (result.data) report.json["answer_tokens"] = result.data->answers;
  return report;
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

// Each model has the same figures.
Report encoders_table(const report::Comparison& comparison) {
  Report report = {{{"held_out_records", comparison.examples},
                    {"worse_than_start", comparison.is_worse_than_start},
                    {"ships_start", comparison.ships_start}},
                   format("{:16}  {:>9}", "", "size")};
  for (const report::Figure& figure : comparison.models.back().figures)
    report.text += format("  {:>13}", figure.label);
  for (const report::ComparedModel& row : comparison.models) {
    Json& figures = report.json["comparison"][row.key] = {{"bytes", row.bytes}};
    report.text += format("\n{:16}  {:>9}", row.label, size_text(row.bytes));
    for (const report::Figure& figure : row.figures) {
      figures[figure.key] = figure.value;
      report.text += format("  {:>13}", figure.text());
    }
  }
  report.text += format("\nScored on {} held-out examples of {}.\n{}\n", comparison.examples,
                        comparison.source, comparison.verdict());
  return report;
}

Report comparison_table(const report::Comparison& comparison) {
  if (comparison.examples > 0) return encoders_table(comparison);
  if (comparison.models.empty()) return {{{"held_out_tokens", 0}}, comparison.verdict() + "\n"};
  Report report = {{{"held_out_tokens", comparison.tokens},
                    {"worse_than_start", comparison.is_worse_than_start},
                    {"ships_start", comparison.ships_start}},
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

}  // namespace

Report run_qat(const CommonFlags& common, qat::Request request) {
  request.model = common.model;
  const qat::Result result = qat::run(request, *common.job);
  if (!result.model) return {};
  Report report = training_report(result);
  append(report, comparison_table(result.comparison));
  // Without steps, the start is the result.
  if (result.state.run().steps() == 0 && !result.comparison.models.empty())
    report.json["comparison"]["start"] = Json(report.json["comparison"]["qat"]);
  if (!result.sample.empty())
    append(report, {{{"sample", result.sample}}, format("\n{}\n", result.sample)});
  report.text += "\n";
  if (result.system)
    report.text += format("Every chat had this system message, so give it to the model too: {}\n",
                          *result.system);
  append(report, written_report(request.output, result.bytes, result.seconds));
  append(report, gpu_memory_report(*common.job));
  report.json["estimated_memory_bytes"] = result.estimated_memory_bytes;
  report.failure = result.failure;
  return report;
}

}  // namespace ingot::cli
