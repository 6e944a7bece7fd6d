#pragma once

#include <memory>

#include "ptq/job/job.h"
#include "qat/encoder_loss.h"
#include "qat/job/encoder_data.h"
#include "qat/job/objective.h"
#include "qat/run.pb.h"

namespace ingot::qat {

struct EncoderSources {
  const EncoderData& data;
  const EncoderLoss& loss;
  const EncoderLoss& held_out_loss;
  const ptq::EncoderTask& reader;  // Of the float model, with no goal.
  std::shared_ptr<Backend> backend;
  Communicator& ranks;
};

// The run and the sources outlive it.
Objective encoder_objective(const Run& run, const EncoderSources& sources);

}  // namespace ingot::qat
