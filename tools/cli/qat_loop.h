#pragma once

#include <functional>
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
  bool raises_rates = false;  // Above those of the checkpoint that it resumes.
};

// This rank's share of the first passages that make up `wanted` tokens, ready for Trainer::loss_on.
std::vector<qat::RaggedBatch> own_batches(const ptq::Passages& passages, int64_t wanted,
                                          const qat::Run& run, const TrainingInputs& inputs);

// Runs the remaining steps of `current`, with their validations, log and checkpoints, and brings
// its state up to date. Unless the run has diverged, it then calls `ship`, and last writes the
// final checkpoint. Returns why that one could not be written, or nothing.
std::string train(const QatFlags& flags, const TrainingInputs& inputs, qat::Checkpoint& current,
                  const std::function<void()>& ship);

}  // namespace ingot::cli
