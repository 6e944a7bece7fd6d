#pragma once

#include <memory>

#include "ptq/job/job.h"
#include "qat/batches.h"
#include "qat/job/objective.h"
#include "qat/job/verdict.h"
#include "qat/run.pb.h"

namespace ingot::qat {

struct TokenSources {
  BatchSource batches;
  const HeldOut& held_out;
  Teacher& teacher;
  std::shared_ptr<TrainingBackend> backend;
  const ptq::Job& job;
  Communicator& ranks;
};

// A language model's. The run and the sources outlive it.
Objective token_objective(const Run& run, const TokenSources& sources);

}  // namespace ingot::qat
