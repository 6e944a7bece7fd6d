#pragma once

// From flags, defaults and a checkpoint to the settings of a run.

#include <memory>
#include <optional>

#include "qat/run.pb.h"
#include "runtime/model.h"
#include "tools/cli/commands.h"

namespace ingot::cli {

// With every default spelled out, but for the learning rate, which is 0 unless a flag gives it, and
// the data's fingerprint, which is read_training_data's job. With --minutes, the number of steps is
// a first guess from timing the model. `start` is the model of --start.
qat::Run new_run(const QatFlags& flags, const runtime::Model& model,
                 const std::optional<runtime::ModelData>& start,
                 const std::shared_ptr<Backend>& backend);

// Only the number of steps, the learning rates and the precision may differ from the earlier ones.
qat::Run resumed_run(const QatFlags& flags, const runtime::Model& model,
                     const std::optional<runtime::ModelData>& start, const qat::Run& earlier);

}  // namespace ingot::cli
