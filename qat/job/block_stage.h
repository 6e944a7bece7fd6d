#pragma once

// The stage of `qat` that distils a block at a time, with its share of --minutes and its
// checkpoints.

#include "core/cluster/mesh.h"
#include "core/stopwatch.h"
#include "ptq/job/job.h"
#include "qat/checkpoint.h"
#include "qat/job/calibration_text.h"
#include "qat/job/checkpointer.h"
#include "qat/job/request.h"
#include "qat/job/verdict.h"

namespace ingot::qat {

struct BlockInputs {
  const runtime::ModelData& original;
  TrainingBackend& backend;
  const Mesh& mesh;
  const HeldOut& held_out;
  const Stopwatch& command_time;  // What --minutes counts.
  ptq::Job& job;
  Checkpointer& checkpoints;
};

// The student with its text. Where --minutes chooses the length of that, one block is distilled on
// a sample and timed, and the run's windows are lowered to what the time allows.
BlockCheckpoint begin_blocks(const Request& request, const BlockInputs& inputs,
                             runtime::ModelData student, CalibrationText& text, Run& run);

// Distils the blocks of `current` that are not done yet, and brings it up to date. A run that chose
// its stages reads less of the text wherever all would take it past their share of --minutes.
void distil_blocks(const Request& request, const BlockInputs& inputs, BlockCheckpoint& current);

}  // namespace ingot::qat
