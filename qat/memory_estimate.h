#pragma once

#include "ptq/memory_room.h"
#include "qat/run.pb.h"
#include "runtime/model/model_data.h"

namespace ingot::qat {

// What decides a run's memory, beside its settings and its model.
struct Circumstances {
  int64_t longest_sequence = 0;  // Among those that it trains on or scores.
  bool recomputes = false;
  bool chooses_mix = false;
  bool keeps_bf16 = true;  // The backward pass's largest activations.
  bool multiplies_bytes = false;
  bool is_on_gpu = false;  // The estimate is then the host's.
  int threads = 1;
  int ranks = 1;
  int64_t most_pass_tokens = INT64_MAX;  // Of one of an encoder's micro-batches.
};

// How many of the run's calibration windows the backward pass reads, for the mix and the tables.
int64_t gradient_windows(const Run& run);

// A bound on the memory of one rank of a whole run on this float model: making its start, training,
// and scoring the result.
ptq::MemoryNeed memory_needed(const runtime::ModelData& model, const Run& run,
                              const Circumstances& circumstances);

}  // namespace ingot::qat
