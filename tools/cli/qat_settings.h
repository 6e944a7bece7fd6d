#pragma once

// From flags, defaults and a checkpoint to the settings of a run.

#include <memory>
#include <optional>

#include "ptq/data/dataset.h"
#include "qat/run.pb.h"
#include "runtime/model.h"
#include "tools/cli/commands.h"

namespace ingot::cli {

// The settings that reading the data needs, and the rest as far as flags give them. `start` is the
// model of --start.
qat::Run new_run(const QatFlags& flags, const runtime::Model& model,
                 const std::optional<runtime::ModelData>& start);

// Only the length, the learning rates and the precision may differ from the earlier ones.
qat::Run resumed_run(const QatFlags& flags, const runtime::Model& model,
                     const std::optional<runtime::ModelData>& start, const qat::Run& earlier);

// Spells out what follows from the data: the run's length, and in a new run what follows from that.
// With --minutes, the number of steps is a first guess from timing the model. The learning rate
// stays 0 unless a flag or a checkpoint gives it.
void settle_run(const QatFlags& flags, const runtime::Model& model,
                const std::optional<runtime::ModelData>& start,
                const std::optional<ptq::Dataset>& data,
                const std::shared_ptr<TrainingBackend>& backend, qat::Run& run);

}  // namespace ingot::cli
