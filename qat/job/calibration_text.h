#pragma once

// The text that a start is calibrated on, and that blocks are distilled on: the run's data, apart
// from what is held out, and what the teacher writes.

#include <cstdint>
#include <optional>

#include "ptq/calibration_data.h"
#include "ptq/data/dataset.h"
#include "ptq/job/job.h"
#include "qat/run.pb.h"
#include "qat/teacher.h"

namespace ingot::qat {

// It writes only when it is asked, so that a run can time its work before it settles on a length.
// All that it is given outlives it. Every rank makes the same calls.
class CalibrationText {
 public:
  CalibrationText(const Run& run, const std::optional<ptq::Dataset>& data, Teacher& teacher,
                  Communicator& ranks, const ptq::Job& job)
      : run_(run), data_(data), teacher_(teacher), ranks_(ranks), job_(job) {}

  // As many tokens as `count` windows hold, which is at most the run's number. For blocks they are
  // shuffled, so that any first part has every kind of text.
  ptq::Windows windows(int64_t count);
  // How long that call would write, at the pace so far.
  double seconds_to_write(int64_t count) const;

  const std::optional<ptq::Dataset>& data() const { return data_; }

 private:
  int64_t window_length() const;
  int64_t share_of(int64_t count) const;
  int64_t own_windows(int64_t count) const;
  void write_up_to(int64_t own);

  const Run& run_;
  const std::optional<ptq::Dataset>& data_;
  Teacher& teacher_;
  Communicator& ranks_;
  const ptq::Job& job_;
  ptq::Windows written_;
  double seconds_ = 0;  // That those took.
};

}  // namespace ingot::qat
