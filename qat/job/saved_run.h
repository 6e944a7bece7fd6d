#pragma once

#include <cstdint>
#include <optional>

#include "core/cluster/communicator.h"
#include "qat/checkpoint.h"
#include "qat/job/request.h"

namespace ingot::qat {

// What --resume goes on from: one of the two, or for a new run neither, with the run's settings
// brought up to date.
struct SavedRun {
  std::optional<BlockCheckpoint> blocks;
  std::optional<Checkpoint> steps;
  bool raises_rates = false;  // Whether those settings have a higher rate than it had.

  TrainerState& state() { return blocks ? blocks->state : steps.value().state; }
  int64_t steps_done() const { return steps ? steps->optimizer.steps : 0; }
  std::optional<runtime::ModelData> start() const {
    return blocks ? blocks->student : steps.value().model.start();
  }
};

// Fails if the request does not continue the run in its --checkpoint.
SavedRun read_saved_run(const Request& request, const runtime::Model& original,
                        const std::optional<runtime::ModelData>& start);

// Rank 0's, since some of it follows from a clock, a timing or the last bits of a score.
Run agreed_run(Communicator& ranks, const Run& own);

// Fails if the checkpoint has done more steps than the run has.
void check_steps_left(const Run& run, const SavedRun& saved);

// Fails unless this rank goes on from where rank 0 does.
void check_ranks_agree(Communicator& ranks, const SavedRun& saved);

}  // namespace ingot::qat
