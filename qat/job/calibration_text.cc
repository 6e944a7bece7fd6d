#include "qat/job/calibration_text.h"

#include <algorithm>
#include <cmath>
#include <iterator>

#include "core/stopwatch.h"
#include "ptq/data/batcher.h"
#include "ptq/job/request.h"
#include "ptq/plan.h"

namespace ingot::qat {

int64_t CalibrationText::window_length() const {
  return ptq::window_length(teacher_.model().spec().max_positions);
}

// The teacher's share of `count` windows, if the data is long enough for the rest.
int64_t CalibrationText::share_of(int64_t count) const {
  if (!data_) return count;
  const bool needs_text = ptq::plan_of(run_.recipe(), teacher_.model().spec()).needs_text();
  const double share = std::max(run_.own_text(), needs_text ? ptq::kDefaultOwnCalibration : 0);
  return std::llround(static_cast<double>(count) * share);
}

// For blocks, the teacher also writes what the data lacks.
int64_t CalibrationText::own_windows(int64_t count) const {
  if (!data_ || !run_.distils_blocks()) return share_of(count);
  const int64_t given = data_->summary().tokens - data_->summary().held_out_tokens;
  return std::max(share_of(count), count - ceil_div(given, window_length()));
}

double CalibrationText::seconds_to_write(int64_t count) const {
  const int64_t missing = own_windows(count) - std::ssize(written_);
  if (missing <= 0 || written_.empty()) return 0;
  return seconds_ * static_cast<double>(missing) / static_cast<double>(written_.size());
}

void CalibrationText::write_up_to(int64_t own) {
  if (own <= std::ssize(written_)) return;
  // A part of a wave takes nearly as long as a whole one, so only the run's last may be short.
  const int64_t wanted = std::min(round_up(own, ptq::kSequencesPerWave),
                                  std::max(own, own_windows(run_.calibration_windows())));
  const int64_t missing = wanted - std::ssize(written_);
  std::optional<Teacher> quicker;
  if (run_.distils_blocks()) quicker.emplace(teacher_.quicker());
  const Stopwatch watch;
  // Another seed than that of the held-out text.
  const std::vector<int32_t> text =
      (quicker ? *quicker : teacher_)
          .held_out_text(missing, window_length(), ~run_.seed(), ranks_,
                         job_.progress("writing text"),
                         ceil_div(std::ssize(written_), ptq::kSequencesPerWave));
  seconds_ += watch.seconds();
  std::ranges::move(ptq::cut_windows(text, missing, window_length()), std::back_inserter(written_));
}

ptq::Windows CalibrationText::windows(int64_t count) {
  const int64_t own = own_windows(count);
  write_up_to(own);
  ptq::Windows windows(written_.begin(), written_.begin() + own);
  if (data_) {
    // Steps that follow blocks learn most from text that those have not read.
    const uint64_t seed = run_.distils_blocks() ? ~run_.seed() : run_.seed();
    std::ranges::move(ptq::calibration_windows(*data_, (count - share_of(count)) * window_length(),
                                               ptq::kLongRecord, seed),
                      std::back_inserter(windows));
  }
  if (run_.distils_blocks()) Random(run_.seed()).shuffle(windows);
  return windows;
}

}  // namespace ingot::qat
