#include "qat/job/block_stage.h"

#include <algorithm>
#include <optional>

#include "core/cluster/exchange.h"
#include "ptq/job/request.h"
#include "qat/block_distiller.h"
#include "qat/job/schedule.h"
#include "runtime/model/origin.h"

namespace ingot::qat {
namespace {

// Even a short text has this many groups, so that each fold gets several.
constexpr int64_t kFewestGroups = 8;
// The closing table takes about as long as distilling all blocks on this many times the held-out
// text.
constexpr double kBlockClosingCost = 2;
constexpr int64_t kTimedWindows = 16;  // For each rank.

// It follows from the settings alone, so a resumed run has the same groups.
int64_t group_size(const Run& run, const runtime::ModelSpec& spec) {
  const int64_t length = ptq::window_length(spec.max_positions);
  return std::min(kMostBlockPassTokens, run.calibration_windows() * length / kFewestGroups);
}

// What each block takes.
struct Pace {
  double per_token = 0;
  double solving = 0;
};

// What is left of the blocks' share of --minutes, less any closing table that follows them.
double seconds_left(double minutes, const Run& run, const BlockInputs& inputs, Pace pace,
                    double closing_tokens) {
  const auto blocks = static_cast<double>(inputs.original.info.spec.layers());
  const double closing = run.steps() > 0 ? 0
                                         : inputs.checkpoints.save_seconds() +
                                               pace.per_token * blocks * closing_tokens;
  return 60 * minutes * (1 - run.share_of_steps()) - inputs.command_time.seconds() - closing;
}

Pace pace_of_first_block(const BlockInputs& inputs, runtime::ModelData student,
                         CalibrationText& text, const Run& run) {
  const int64_t windows =
      std::min(run.calibration_windows(), kTimedWindows * inputs.mesh.all->size());
  BlockDistiller trial(inputs.original, student,
                       ptq::grouped(text.windows(windows), group_size(run, student.info.spec)),
                       inputs.backend, inputs.mesh);
  const BlockDistiller::Seconds seconds =
      trial.distil_next([&](int64_t, int64_t) { inputs.job.stop_if_asked(); });
  return {seconds.reading / static_cast<double>(trial.tokens()), seconds.solving};
}

int64_t windows_within(double minutes, const BlockInputs& inputs, const CalibrationText& text,
                       Pace pace, Run run) {
  const runtime::ModelSpec& spec = inputs.original.info.spec;
  const double closing_tokens = inputs.held_out.closing_tokens(kBlockClosingCost);
  for (int64_t windows = run.calibration_windows(); windows > kFewestBlockWindows; --windows) {
    set_block_windows(windows, run);
    const auto tokens = static_cast<double>(windows * ptq::window_length(spec.max_positions));
    const double distilling =
        static_cast<double>(spec.layers()) * (pace.solving + pace.per_token * tokens);
    if (text.seconds_to_write(windows) + distilling <=
        seconds_left(minutes, run, inputs, pace, closing_tokens))
      return windows;
  }
  return kFewestBlockWindows;
}

class Stage {
 public:
  Stage(const Request& request, const BlockInputs& inputs, BlockCheckpoint& current)
      : request_(request),
        inputs_(inputs),
        ranks_(*inputs.mesh.all),
        current_(current),
        state_(current.state),
        blocks_(inputs.original.info.spec.layers()),
        distiller_(
            inputs.original, current.student,
            ptq::grouped(current.windows, group_size(state_.run(), inputs.original.info.spec)),
            inputs.backend, inputs.mesh) {}

  void run() {
    Checkpointer& checkpoints = inputs_.checkpoints;
    const ptq::Job::SharedStops stops(inputs_.job);
    try {
      distil(stops);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kCancelled || !checkpoints.is_wanted()) throw;
      checkpoints.fail_interrupted(format("block {} of {}", state_.blocks_done(), blocks_));
    }
    runtime::add_to_origin(current_.student.info, {{"calibration_tokens", state_.block_tokens()}});
    current_.windows = {};
  }

 private:
  void distil(const ptq::Job::SharedStops& stops) {
    const ptq::JobObserver::Meter show = inputs_.job.meter("distilling blocks");
    const Progress progress = [&](int64_t done, int64_t total) {
      show(done, total, "");
      inputs_.job.stop_if_asked();
    };
    while (distiller_.blocks_done() < state_.blocks_done()) {
      distiller_.pass_next(progress);
      stops.stop_together(ranks_);
    }
    while (state_.blocks_done() < blocks_) {
      const BlockDistiller::Seconds seconds = distiller_.distil_next(progress);
      state_.set_blocks_done(distiller_.blocks_done());
      state_.set_block_tokens(distiller_.tokens());
      state_.set_block_seconds(state_.block_seconds() + seconds.reading + seconds.solving);
      if (state_.blocks_done() == blocks_) break;
      if (request_.minutes && state_.run().chose_stages()) fit_into(*request_.minutes, seconds);
      if (inputs_.checkpoints.take_turn()) inputs_.checkpoints.save_in_passing();
      stops.stop_together(ranks_);
    }
    show(blocks_, blocks_, "");
  }

  void fit_into(double minutes, BlockDistiller::Seconds newest) {
    spent_.reading += newest.reading;
    spent_.solving += newest.solving;
    tokens_read_ += static_cast<double>(distiller_.tokens());
    const auto done = static_cast<double>(++blocks_timed_);
    const auto left = static_cast<double>(blocks_ - state_.blocks_done());
    const Pace pace = {spent_.reading / tokens_read_, spent_.solving / done};
    const double each =
        seconds_left(minutes, state_.run(), inputs_, pace, closing_tokens_) / left - pace.solving;
    // What is dropped cannot come back, so early timings, which are few, count for less.
    const auto now = static_cast<double>(distiller_.tokens());
    const double excess = std::max(0.0, now - std::max(each, 0.0) / pace.per_token);
    const double trust = excess > now / 4 ? 1 : done / (done + left);
    distiller_.shorten_to(as_first_rank(ranks_, static_cast<int64_t>(now - trust * excess)));
    size_t windows = 0;
    for (const ptq::WindowGroup& group : distiller_.groups()) windows += group.lengths.size();
    current_.windows.resize(windows);
  }

  const Request& request_;
  const BlockInputs& inputs_;
  Communicator& ranks_;
  BlockCheckpoint& current_;
  TrainerState& state_;
  int64_t blocks_;
  BlockDistiller distiller_;
  double closing_tokens_ =
      request_.minutes ? inputs_.held_out.closing_tokens(kBlockClosingCost) : 0;

  // Of the blocks that this process has distilled.
  int64_t blocks_timed_ = 0;
  BlockDistiller::Seconds spent_;
  double tokens_read_ = 0;
};

}  // namespace

BlockCheckpoint begin_blocks(const Request& request, const BlockInputs& inputs,
                             runtime::ModelData student, CalibrationText& text, Run& run) {
  if (times_block_text(request, run) && run.calibration_windows() > kFewestBlockWindows) {
    const Pace pace = pace_of_first_block(inputs, student, text, run);
    const int64_t windows = windows_within(request.minutes.value(), inputs, text, pace, run);
    set_block_windows(as_first_rank(*inputs.mesh.all, windows), run);
  }
  return {std::move(student), text.windows(run.calibration_windows())};
}

void distil_blocks(const Request& request, const BlockInputs& inputs, BlockCheckpoint& current) {
  inputs.checkpoints.follow([] { return std::nullopt; },
                            [&current, is_first = inputs.job.is_first()](const std::string& folder,
                                                                         const Progress& progress) {
                              if (is_first) write_checkpoint(folder, current, progress);
                            });
  if (current.state.blocks_done() < inputs.original.info.spec.layers())
    Stage(request, inputs, current).run();
}

}  // namespace ingot::qat
