#pragma once

#include <memory>

#include "qat/batches.h"
#include "qat/checkpoint.h"
#include "tools/cli/commands.h"
#include "tools/cli/qat_summary.h"
#include "tools/cli/stopwatch.h"

namespace ingot::cli {

struct TrainingInputs {
  qat::BatchSource batches;
  const HeldOut& held_out;
  qat::Teacher& teacher;
  std::shared_ptr<TrainingBackend> backend;
  const Stopwatch& command_time;  // What --minutes counts.
  std::shared_ptr<Communicator> ranks;
};

// Runs the remaining steps of `current`, with their validations, log and checkpoints, and brings
// its state up to date.
void train(const QatFlags& flags, const TrainingInputs& inputs, qat::Checkpoint& current);

}  // namespace ingot::cli
