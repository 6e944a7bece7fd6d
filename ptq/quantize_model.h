#pragma once

// Post-training quantization, block by block.

#include <cstdint>

#include "core/autograd/training_backend.h"
#include "core/progress.h"
#include "ptq/calibration_data.h"
#include "ptq/plan.h"
#include "ptq/statistics.h"
#include "runtime/model/model_data.h"

namespace ingot::ptq {

struct QuantizeOptions {
  Windows windows;  // Text to calibrate on.
  // Statistics of earlier runs, to which those of the windows are added. With this set, every
  // layer's input is observed, whether the plan needs it or not.
  Statistics* statistics = nullptr;
  int64_t memory_budget = INT64_MAX;  // In bytes, checked before any work.
  Progress progress;
};

// Norms, biases and learned positions stay in float. The embedding and the head are rounded, with a
// scale search if the method is `mse`, or if they have 4 bits and it is not `rtn`. An error names
// the layer that it arose in.
runtime::ModelData quantize_model(const runtime::ModelData& model, const Plan& plan,
                                  TrainingBackend& backend, const QuantizeOptions& options = {});

// Gives a layer its planned grids for activations, calibrating those that need it.
void set_activation_grids(runtime::ModelData& model, const std::string& name, const Plan& plan,
                          const Statistics& statistics);

}  // namespace ingot::ptq
