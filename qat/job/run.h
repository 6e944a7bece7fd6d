#pragma once

// Quantization-aware training as a whole job, with every default, checkpoints and the verdict: what
// `ingot qat` does.

#include <cstdint>
#include <optional>
#include <string>

#include "ptq/data/dataset.h"
#include "ptq/job/job.h"
#include "qat/job/request.h"
#include "qat/run.pb.h"
#include "qat/training_report.h"
#include "runtime/model.h"

namespace ingot::qat {

// Of several ranks, only rank 0 gets one that is filled in.
struct Result {
  std::optional<runtime::Model> model;  // What the output holds.
  int64_t bytes = 0;                    // Of the output.
  std::string scheme;
  TrainerState state;  // The run's settings as they were resolved, and each step's metrics.
  std::optional<ptq::Dataset::Summary> data;
  report::Comparison comparison;  // With the verdict.
  std::string sample;             // A text that the model writes, if it has a tokenizer.
  // The system message that every chat of the data had, and that the model therefore expects.
  std::optional<std::string> system;
  int64_t estimated_memory_bytes = 0;
  double seconds = 0;  // Without any download.
  // The output does not depend on the final checkpoint or the report. If one of those could not be
  // written, this says why.
  std::string failure;
};

// A run that diverges fails with kNumeric. Unless the message says that the output is written, an
// earlier file there is whole after any failure.
Result run(const Request& request, ptq::Job& job);
// On all of this machine's cores, in silence.
Result run(const Request& request);

}  // namespace ingot::qat
