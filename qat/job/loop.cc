#include "qat/job/loop.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <vector>

#include "core/cluster/exchange.h"
#include "qat/job/divergence.h"
#include "qat/job/metrics_log.h"

#include "qat/trainer.h"

namespace ingot::qat {
namespace {

constexpr int64_t kValidationsInARun = 4;

Trainer::Options trainer_options(Checkpoint& current, const TrainingInputs& inputs) {
  const Run& run = current.state.run();
  const bool has_stepped = current.optimizer.steps > 0;
  return {.steps = run.steps(),
          .learning_rate = run.learning_rate(),

          .resume_from = has_stepped ? &current.optimizer : nullptr,
          .scale_learning_rate = run.scale_learning_rate(),
          .code_learning_rate = run.code_learning_rate(),
          .accumulate = run.accumulate(),
          .quantize_after = run.quantize_after(),
          .ranks = inputs.ranks,

          .has_lean_moments = run.has_lean_moments()};
}

class Loop {
 public:
  Loop(const Request& request, const TrainingInputs& inputs, Checkpoint& current)
      : request_(request),
        inputs_(inputs),
        ranks_(*inputs.ranks),
        current_(current),
        run_(*current.state.mutable_run()),
        trainer_(current.model, inputs.objective.batches, inputs.backend,
                 trainer_options(current, inputs)),
        log_(ranks_.rank() == 0 ? request.log : std::nullopt, inputs.job),
        checkpoints_(inputs.checkpoints) {
    current.optimizer = {};
    current.state.clear_ships_start();
    current.model.recompute_blocks(inputs.recomputes);
    checkpoints_.follow([this] { return trainer_.steps_done(); },
                        std::bind_front(&Loop::write, this));
  }

  std::string run(const std::function<void()>& ship) {
    const ptq::Job::SharedStops stops(inputs_.job);
    try {
      train_soundly(stops);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kNumeric) throw;
      fail(error.code(), "{}. Try lower learning rates{}", error.what(), checkpoints_.way_back());
    }
    ship_or_keep(ship);
    return checkpoints_.is_wanted() ? checkpoints_.save_finished() : "";
  }

 private:
  void write(const std::string& folder, const Progress& progress) {
    // Other ranks' shares wait in the outer folder, which is known to exist.
    trainer_.with_whole_state(request_.checkpoint.value_or(""), [&](const AdamW::State& optimizer) {
      write_checkpoint(folder, current_.model, optimizer, current_.state, progress);
    });
  }

  void train_soundly(const ptq::Job::SharedStops& stops) {
    try {
      take_steps(stops);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kCancelled || !checkpoints_.is_wanted() ||
          current_.state.history().empty())
        throw;
      refuse_if_diverged();
      checkpoints_.fail_interrupted(format("step {}", trainer_.steps_done()));
    }
    refuse_if_diverged();
  }

  void refuse_if_diverged() {
    if (const auto complaint = divergence_ ? divergence_->complaint() : std::nullopt)
      fail(ErrorCode::kNumeric, "{}", *complaint);
  }

  // If the output cannot be written, the checkpoint must not be lost with it.
  void ship_or_keep(const std::function<void()>& ship) {
    std::string failure;
    try {
      ship();
    } catch (const Error& error) {
      if (error.code() == ErrorCode::kNumeric || !checkpoints_.is_wanted()) throw;
      failure = error.what();
    } catch (const std::bad_alloc&) {
      if (!checkpoints_.is_wanted()) throw;
      failure = "out of memory";
    }
    failure = gather_bytes(ranks_, failure).front();
    if (failure.empty()) return;
    if (checkpoints_.save_unfinished().empty())
      failure += format("; {} holds the finished run, and `convert` turns that into the output",
                        checkpoints_.folder());
    throw Error(ErrorCode::kIo, failure);
  }

  double now() const { return inputs_.command_time.seconds(); }

  void take_steps(const ptq::Job::SharedStops& stops) {
    if (current_.state.history().empty()) record({});
    // The time is for more steps, however many the checkpoint had planned.
    if (request_.minutes) set_steps(std::max(run_.steps(), trainer_.steps_done() + 1));
    began_at_ = now();
    if (request_.minutes && began_at_ >= 60 * *request_.minutes)
      inputs_.job.note("The start has used up --minutes, so one step follows. Lower --calib-size.");
    const ptq::JobObserver::Meter show = inputs_.job.meter("training");
    inputs_.job.stop_if_asked();
    show(trainer_.steps_done(), run_.steps(), "");
    while (trainer_.steps_done() < run_.steps()) {
      const Metrics metrics = step();
      if (request_.minutes) fit_steps_into(60 * *request_.minutes);
      record(metrics);
      inputs_.job.stop_if_asked();
      show(metrics.step(), run_.steps(),
           format("step {}/{}  loss {:.4f}{}", metrics.step(), run_.steps(), metrics.loss(),
                  validation_note_));
      stops.stop_together(ranks_);
    }
    log_.catch_up(current_.state);
  }

  Metrics step() {
    Metrics metrics = *current_.state.history().rbegin();
    const int64_t tokens_before = trainer_.tokens_done();
    const Stopwatch gradients;
    metrics.set_loss(trainer_.compute_gradients());
    double seconds = gradients.seconds();
    if (!divergence_)
      divergence_.emplace(trainer_, inputs_.objective.fixed_text(trainer_.steps_done()),
                          loss_of(run_));
    // Only here are the weights known to give finite gradients.
    if (checkpoints_.take_turn() && !divergence_->complaint()) checkpoints_.save_in_passing();
    const Stopwatch updating;
    const Trainer::Update update = trainer_.update();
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
  void record(const Metrics& metrics) {
    Metrics& kept = *current_.state.add_history() = metrics;
    if (is_validation_due()) kept.set_validation_loss(validate());
    // An earlier log stays until this run has a step to show.
    if (steps_taken_ > 0) log_.catch_up(current_.state);
  }

  bool is_validation_due() const {
    const int64_t done = trainer_.steps_done();
    if (!inputs_.objective.validation || run_.eval_tokens() == 0 || request_.eval_every == 0)
      return false;
    if (done == 0 || done == run_.steps()) return true;
    if (request_.eval_every) return done % *request_.eval_every == 0;
    return done * kValidationsInARun / run_.steps() >
           validated_step_ * kValidationsInARun / run_.steps();
  }

  double validate() {
    if (validation_.empty()) validation_ = inputs_.objective.validation();
    const double loss =
        trainer_.loss_on(validation_, [&](auto...) { inputs_.job.stop_if_asked(); });
    if (!std::isfinite(loss))
      fail(ErrorCode::kNumeric, "step {}: the validation loss is not finite",
           trainer_.steps_done());
    validated_step_ = trainer_.steps_done();
    validation_note_ = format("  validation {:.4f}", loss);
    return loss;
  }

  // From the pace so far, which includes validations and checkpoints.
  void fit_steps_into(double seconds) {
    if (!closing_tokens_) closing_tokens_ = inputs_.objective.closing_tokens();
    const double closing =
        checkpoints_.save_seconds() +
        *closing_tokens_ * step_seconds_ / static_cast<double>(trainer_.tokens_done());
    const double pace = (now() - began_at_) / static_cast<double>(steps_taken_);
    const int64_t left = std::llround(std::max(0.0, seconds - now() - closing) / pace);
    set_steps(
        std::max(trainer_.steps_done() + as_first_rank(ranks_, left), run_.quantize_after() + 1));
  }

  void set_steps(int64_t steps) {
    run_.set_steps(steps);
    trainer_.set_steps(steps);
  }

  const Request& request_;
  const TrainingInputs& inputs_;
  Communicator& ranks_;
  Checkpoint& current_;
  Run& run_;
  Trainer trainer_;
  MetricsLog log_;
  Checkpointer& checkpoints_;
  std::optional<DivergenceCheck> divergence_;  // From the first step on.

  // The steps of this process, which leaves out those before a resumption, and their time.
  int64_t steps_taken_ = 0;
  double step_seconds_ = 0;
  // Training on this many takes as long as the closing table.
  std::optional<double> closing_tokens_;
  double began_at_ = 0;

  MicroBatches validation_;
  int64_t validated_step_ = trainer_.steps_done();
  std::string validation_note_;
};

}  // namespace

std::string train(const Request& request, const TrainingInputs& inputs, Checkpoint& current,
                  const std::function<void()>& ship) {
  return Loop(request, inputs, current).run(ship);
}

}  // namespace ingot::qat
