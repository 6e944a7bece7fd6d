#include "qat/job/announcements.h"

#include <ranges>

namespace ingot::qat {

void announce_blocks(const Request& request, const ptq::Job& job, const std::string& scheme,
                     const BlockCheckpoint& current) {
  const int64_t tokens = ptq::count_tokens(current.windows);
  if (tokens == 0) return;
  job.note(format(
      "Distilling {} a block at a time, on {} tokens of {}the model's own text.{}", scheme, tokens,
      request.data ? *request.data + " and " : "",
      current.state.run().steps() > 0
          ? ""
          : " No steps follow, since they gain less than more text does; --steps adds some."));
}

void announce_steps(const Request& request, const ptq::Job& job, const std::string& scheme,
                    const Checkpoint& current, const runtime::Model& original, bool has_records) {
  const Run& run = current.state.run();
  std::string length = request.minutes ? "steps" : format("{} steps", run.steps());
  if (run.epochs() > 0) length = format("{:g} epochs, in {}", run.epochs(), length);
  job.note(format(
      "Training {} from {} with {} on {}: {} of {} x {} tokens, learning rate {:.2g}.", scheme,
      request.start.value_or(run.distils_blocks() ? "distilled blocks" : run.recipe().method()),
      loss_of(run) == Loss::kKl ? "distillation" : "cross-entropy",
      request.data.value_or("the model's own text"), length, run.accumulate() * run.batch(),
      run.context(), run.learning_rate()));
  if (!run.new_tokens().empty()) {
    constexpr int kMostShown = 12;
    std::string message = "These tokens are new to the model, so their rows train apart:";
    for (const int32_t token : run.new_tokens() | std::views::take(kMostShown))
      message += " " + original.tokenizer().decode({&token, 1});
    if (run.new_tokens_size() > kMostShown)
      message += format(" and {} more", run.new_tokens_size() - kMostShown);
    job.note(message);
  }
  if (current.model.start() && train_of(run) == Train::kAll && run.code_learning_rate() > 0)
    job.note(
        format("Quantized weights take {:.2g} of a grid step instead.", run.code_learning_rate()));
  const int ranks = job.machine().ranks->size();
  if (const int64_t sequences = run.accumulate() * run.batch();
      !has_records && sequences % ranks != 0) {
    job.note(
        format("A step's {} sequences do not divide among {} ranks, so some will wait. "
               "--batch counts those of all the ranks together.",
               sequences, ranks));
  }
}

}  // namespace ingot::qat
