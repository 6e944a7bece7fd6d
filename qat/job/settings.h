#pragma once

// From a request, defaults and a checkpoint to the settings of a run.

#include <functional>
#include <memory>
#include <optional>

#include "ptq/data/dataset.h"
#include "qat/job/request.h"
#include "qat/run.pb.h"
#include "runtime/model.h"

namespace ingot::qat {

// The settings that reading the data needs, and the rest as far as the request gives them. `start`
// is the model of --start.
Run new_run(const Request& request, const runtime::Model& model,
            const std::optional<runtime::ModelData>& start);

// The resolved recipe of a new run whose length is known. Unless the request names a method, it has
// the one that suits the run. No mix has been chosen for it yet.
ptq::Recipe start_recipe(const Request& request, const std::optional<runtime::ModelData>& start,
                         const Run& run);

// Only the length, the learning rates and the precision may differ from the earlier ones.
Run resumed_run(const Request& request, const runtime::Model& model,
                const std::optional<runtime::ModelData>& start, const Run& earlier);

// Spells out what follows from the data: the run's length, and in a new run what follows from that.
// With --minutes, the number of steps is a first guess from timing the model. The learning rate
// stays 0 unless the request or a checkpoint gives it.
void settle_run(const Request& request, const runtime::Model& model,
                const std::optional<runtime::ModelData>& start,
                const std::optional<ptq::Dataset>& data,
                const std::shared_ptr<TrainingBackend>& backend, int ranks, Run& run);

// The same for an encoder that trains on this many examples of data. It is timed only for
// --minutes.
void settle_encoder_run(const Request& request, const std::optional<runtime::ModelData>& start,
                        int64_t examples, const std::function<double()>& seconds_per_example,
                        Run& run);

}  // namespace ingot::qat
