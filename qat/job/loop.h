#pragma once

#include <functional>
#include <memory>

#include "core/stopwatch.h"
#include "ptq/job/job.h"

#include "qat/checkpoint.h"
#include "qat/job/checkpointer.h"
#include "qat/job/objective.h"
#include "qat/job/request.h"

namespace ingot::qat {

struct TrainingInputs {
  Objective objective;
  std::shared_ptr<TrainingBackend> backend;
  const Stopwatch& command_time;  // What --minutes counts.
  std::shared_ptr<Communicator> ranks;
  ptq::Job& job;
  Checkpointer& checkpoints;
  bool recomputes = false;
};

// Runs the remaining steps of `current`, with their validations, log and checkpoints, and brings
// its state up to date. Unless the run has diverged, it then calls `ship`, and last writes the
// final checkpoint. Returns why that one could not be written, or nothing.
std::string train(const Request& request, const TrainingInputs& inputs, Checkpoint& current,
                  const std::function<void()>& ship);

}  // namespace ingot::qat
