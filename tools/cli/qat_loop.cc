#include "tools/cli/qat_loop.h"

#include <algorithm>
#include <cmath>
#include <iostream>
#include <optional>
#include <vector>

#include "core/cluster/exchange.h"
#include "qat/data/batching.h"
#include "qat/trainer.h"
#include "tools/cli/interrupt.h"
#include "tools/cli/progress_bar.h"
#include "tools/cli/qat_log.h"

namespace ingot::cli {
namespace {

constexpr int64_t kValidationsInARun = 4;
constexpr double kFewestSecondsBetweenCheckpoints = 10;
constexpr double kTimeBetweenCheckpointsPerWrite = 20;
// What follows the last step, the closing table above all, takes about as long as training on this
// many times the held-out text.
constexpr double kClosingCost = 1.5;
// And answering a question, in float and after QAT, as long as training on this many tokens.
constexpr double kTokensPerQuestion = 100;

double count_tokens(const ptq::Passages& passages) {
  double tokens = 0;
  for (int64_t i = 0; i < passages.count; ++i)
    tokens += static_cast<double>(passages.at(i).tokens.size());
  return tokens;
}

qat::Trainer::Options trainer_options(const QatFlags& flags, qat::Checkpoint& current,
                                      const TrainingInputs& inputs) {
  const qat::Run& run = current.state.run();
  return {.steps = run.steps(),
          .learning_rate = run.learning_rate(),
          .teacher = run.loss() == "kl" || run.data() != 0 ? &inputs.teacher : nullptr,
          .resume_from = flags.resume ? &current.optimizer : nullptr,
          .scale_learning_rate = run.scale_learning_rate(),
          .code_learning_rate = run.code_learning_rate(),
          .accumulate = run.accumulate(),
          .quantize_after = run.quantize_after(),
          .ranks = inputs.ranks,
          .learns_data = run.loss() == "ce",
          .most_tokens_at_once = run.batch() * run.context()};
}

class Loop {
 public:
  Loop(const QatFlags& flags, const TrainingInputs& inputs, qat::Checkpoint& current)
      : flags_(flags),
        inputs_(inputs),
        ranks_(*inputs.ranks),
        current_(current),
        run_(*current.state.mutable_run()),
        trainer_(current.model, inputs.batches, inputs.backend,
                 trainer_options(flags, current, inputs)),
        log_(ranks_.rank() == 0 ? flags.log : std::nullopt, current.state),
        // Part of a new run must not replace the checkpoint of an earlier one.
        replaces_another_(as_first_rank(
            ranks_, flags.checkpoint && !flags.resume && qat::is_checkpoint(*flags.checkpoint))) {
    current.optimizer = {};
    current.model.recompute_blocks(flags.recompute);
    if (flags.resume) saved_step_ = trainer_.steps_done();
    if (replaces_another_) {
      std::cerr << format(
          "{} holds a checkpoint, which this run replaces if it finishes; until then Ctrl-C saves "
          "nothing. To go on from that one, add --resume.\n",
          folder());
    }
  }

  void run() {
    const SharedInterrupts interrupts(ranks_);
    try {
      take_steps(interrupts);
      check_newest_update();
    } catch (const Error& error) {
      if (error.code() == ErrorCode::kNumeric) {
        fail(error.code(), "{}. Try lower learning rates{}", error.what(),
             saved_step_ ? format(", from the start or with --resume: {} keeps step {}", folder(),
                                  *saved_step_)
                         : "");
      }
      if (error.code() != ErrorCode::kCancelled || !saves_as_it_goes() ||
          current_.state.history().empty())
        throw;
      check_newest_update();
      save_checkpoint();
      fail(ErrorCode::kCancelled, "interrupted after step {}; add --resume to go on from {}",
           trainer_.steps_done(), folder());
    }
    if (flags_.checkpoint) save_checkpoint();
  }

 private:
  std::string folder() const { return flags_.checkpoint.value_or(""); }
  bool saves_as_it_goes() const { return flags_.checkpoint && !replaces_another_; }
  double now() const { return inputs_.command_time.seconds(); }

  void take_steps(const SharedInterrupts& interrupts) {
    if (current_.state.history().empty()) record({});
    // The time is for more steps, however many the checkpoint had planned.
    if (flags_.minutes) set_steps(std::max(run_.steps(), trainer_.steps_done() + 1));
    began_at_ = now();
    if (flags_.minutes && began_at_ >= 60 * *flags_.minutes)
      std::cerr << "The start has used up --minutes, so one step follows. Lower --calib-size.\n";
    ProgressBar bar("training");
    bar.update(trainer_.steps_done(), run_.steps());
    while (trainer_.steps_done() < run_.steps()) {
      const qat::Metrics metrics = step();
      if (flags_.minutes) fit_steps_into(60 * *flags_.minutes);
      record(metrics);
      bar.update(metrics.step(), run_.steps(),
                 format("step {}/{}  loss {:.4f}{}", metrics.step(), run_.steps(), metrics.loss(),
                        validation_note_));
      interrupts.stop_together();
    }
  }

  qat::Metrics step() {
    qat::Metrics metrics = *current_.state.history().rbegin();
    const int64_t tokens_before = trainer_.tokens_done();
    const Stopwatch gradients;
    metrics.set_loss(trainer_.compute_gradients());
    double seconds = gradients.seconds();
    // Only here are the weights known to be good.
    if (as_first_rank(ranks_, is_checkpoint_due()) && !is_diverging(metrics.loss()))
      save_checkpoint();
    const Stopwatch updating;
    const qat::Trainer::Update update = trainer_.update();
    seconds += updating.seconds();
    step_seconds_ += seconds;
    ++steps_taken_;
    metrics.set_step(trainer_.steps_done());
    metrics.set_tokens(metrics.tokens() + trainer_.tokens_done() - tokens_before);
    metrics.set_seconds(metrics.seconds() + seconds);
    metrics.set_learning_rate(update.learning_rate);
    metrics.set_gradient_norm(update.gradient_norm);
    metrics.clear_validation_loss();
    return metrics;
  }

  // The history has the step before its validation starts, since an interrupt may end that.
  void record(const qat::Metrics& metrics) {
    qat::Metrics& kept = *current_.state.add_history() = metrics;
    if (is_validation_due()) kept.set_validation_loss(validate());
    log_.add(kept);
  }

  bool is_validation_due() const {
    const int64_t done = trainer_.steps_done();
    if (inputs_.held_out.test.passages.count == 0 || run_.eval_tokens() == 0 ||
        flags_.eval_every == 0)
      return false;
    if (done == 0 || done == run_.steps()) return true;
    if (flags_.eval_every) return done % *flags_.eval_every == 0;
    return done * kValidationsInARun / run_.steps() >
           validated_step_ * kValidationsInARun / run_.steps();
  }

  // This rank's share of the first passages that make up --eval-tokens.
  std::vector<qat::RaggedBatch> validation_batches() {
    const ptq::Passages& passages = inputs_.held_out.test.passages;
    std::vector<ptq::Passage> own;
    for (int64_t i = 0, tokens = 0; i < passages.count && tokens < run_.eval_tokens(); ++i) {
      ptq::Passage passage = passages.at(i);
      tokens += std::ssize(passage.tokens);
      if (i % ranks_.size() == ranks_.rank()) own.push_back(std::move(passage));
    }
    std::vector<qat::RaggedBatch> batches =
        qat::without_padding(qat::batch_of(own), run_.batch() * run_.context());
    for (qat::RaggedBatch& batch : batches) {
      stop_if_interrupted();
      if (run_.loss() == "kl") inputs_.teacher.read(batch);
    }
    return batches;
  }

  double validate() {
    if (validation_.empty()) validation_ = validation_batches();
    const double loss = trainer_.loss_on(validation_, [](auto...) { stop_if_interrupted(); });
    if (!std::isfinite(loss))
      fail(ErrorCode::kNumeric, "step {}: the validation loss is not finite",
           trainer_.steps_done());
    validated_step_ = trainer_.steps_done();
    validation_note_ = format("  validation {:.4f}", loss);
    return loss;
  }

  void check_newest_update() {
    if (steps_taken_ == 0 || validated_step_ == trainer_.steps_done()) return;
    if (!std::isfinite(trainer_.loss_on(trainer_.newest_batch())))
      fail(ErrorCode::kNumeric, "after step {} the loss is not finite", trainer_.steps_done());
  }

  // A loss grows for a while before it overflows, and such weights must not replace good ones.
  bool is_diverging(float loss) const {
    const auto& history = current_.state.history();
    const int64_t first = run_.quantize_after() + 1;
    return history.size() > first && loss > 2 * history[static_cast<int>(first)].loss() + 0.5f;
  }

  bool is_checkpoint_due() const {
    if (!saves_as_it_goes() || saved_step_ == trainer_.steps_done()) return false;
    if (flags_.checkpoint_every) return trainer_.steps_done() % *flags_.checkpoint_every == 0;
    return now() - saved_at_ >= std::max(kFewestSecondsBetweenCheckpoints,
                                         kTimeBetweenCheckpointsPerWrite * save_seconds_);
  }

  // An interrupt waits for this, since the whole run's work hangs on it.
  void save_checkpoint() {
    const Stopwatch watch;
    ProgressBar bar("checkpoint");
    trainer_.with_whole_state(folder(), [&](const AdamW::State& optimizer) {
      qat::write_checkpoint(folder(), current_.model, optimizer, current_.state,
                            [&](int64_t done, int64_t total) { bar.show(done, total); });
    });
    // No rank may end the job, or report a checkpoint, while it is being written.
    wait_for_all(ranks_);
    saved_step_ = trainer_.steps_done();
    save_seconds_ = watch.seconds();
    saved_at_ = now();
  }

  // From the pace so far, which includes validations and checkpoints.
  void fit_steps_into(double seconds) {
    if (!closing_tokens_) {
      const HeldOut& held_out = inputs_.held_out;
      closing_tokens_ = kClosingCost * (count_tokens(held_out.test.passages) +
                                        count_tokens(held_out.general_text)) +
                        kTokensPerQuestion * static_cast<double>(held_out.test.questions.count);
    }
    const double closing = save_seconds_ + *closing_tokens_ * step_seconds_ /
                                               static_cast<double>(trainer_.tokens_done());
    const double pace = (now() - began_at_) / static_cast<double>(steps_taken_);
    const int64_t left = std::llround(std::max(0.0, seconds - now() - closing) / pace);
    set_steps(
        std::max(trainer_.steps_done() + as_first_rank(ranks_, left), run_.quantize_after() + 1));
  }

  void set_steps(int64_t steps) {
    run_.set_steps(steps);
    trainer_.set_steps(steps);
  }

  const QatFlags& flags_;
  const TrainingInputs& inputs_;
  Communicator& ranks_;
  qat::Checkpoint& current_;
  qat::Run& run_;
  qat::Trainer trainer_;
  MetricsLog log_;
  bool replaces_another_;

  // The steps of this process, which leaves out those before a resumption, and their time.
  int64_t steps_taken_ = 0;
  double step_seconds_ = 0;
  std::optional<double>
      closing_tokens_;  // Training on this many takes as long as the closing table.
  double began_at_ = 0;

  std::vector<qat::RaggedBatch> validation_;
  int64_t validated_step_ = trainer_.steps_done();
  std::string validation_note_;

  std::optional<int64_t> saved_step_;
  double saved_at_ = 0;
  double save_seconds_ = 0;
};

}  // namespace

void train(const QatFlags& flags, const TrainingInputs& inputs, qat::Checkpoint& current) {
  Loop(flags, inputs, current).run();
}

}  // namespace ingot::cli
