#pragma once

// From flags, defaults and a checkpoint to the settings of a run.

#include "qat/run.pb.h"
#include "runtime/model.h"
#include "tools/cli/commands.h"

namespace ingot::cli {

// Spells out a recipe's defaults, which for the method are not those of `quantize`.
ptq::Recipe recipe_to_train(ptq::Recipe recipe);

// With `earlier`, the run that is being resumed, only the number of steps may change. The learning
// rate is left at 0 unless one of them gives it. The data's fingerprint is read_training_data's
// job.
qat::Run resolve_run(const QatFlags& flags, const runtime::Model& model, const qat::Run* earlier);

}  // namespace ingot::cli
