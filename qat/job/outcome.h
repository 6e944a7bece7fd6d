#pragma once

// The end of a run, from its steps to its files.

#include <cstdint>
#include <optional>
#include <string>

#include "ptq/mix.h"
#include "qat/job/loop.h"
#include "qat/job/run.h"

namespace ingot::qat {

struct Outcome {
  std::optional<runtime::Model> result;  // Only in rank 0, as is all the rest.
  int64_t bytes = 0;                     // Of the output.
  std::optional<runtime::Model> start;   // Unless that was plain rounding.
  TrainerState state;
  std::string checkpoint_failure;
};

// Takes the model, so that its gigabytes are free before the closing table.
Outcome train_and_save(const Request& request, const TrainingInputs& inputs, Checkpoint&& taken);

// What follows the output: any recipe, then `score`, which fills in the result's comparison, and
// any report. Every rank makes the call.
Result conclude(const Request& request, const Outcome& trained, const std::string& scheme,
                const std::optional<ptq::Mix>& mix, const ptq::Job& job,
                const std::function<void(Result& result)>& score);

}  // namespace ingot::qat
