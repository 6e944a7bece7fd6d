#pragma once

// Post-training quantization, block by block.

#include <cstdint>
#include <filesystem>
#include <memory>

#include "core/autograd/training_backend.h"
#include "core/cluster/mesh.h"
#include "core/progress.h"
#include "ptq/calibration_data.h"
#include "ptq/memory_estimate.h"
#include "ptq/plan.h"
#include "ptq/statistics.h"
#include "runtime/model/model_data.h"
#include "runtime/split.h"

namespace ingot::ptq {

// For QuantizeOptions::memory_budget.
inline int64_t budget_of(std::optional<int64_t> mebibytes) {
  return mebibytes ? *mebibytes << 20 : INT64_MAX;
}

struct QuantizeOptions {
  Windows windows;  // Text to calibrate on.
  // Statistics of earlier runs, to which those of the windows are added. With this set, every
  // layer's input is observed, whether the plan needs it or not.
  Statistics* statistics = nullptr;
  // In bytes, checked before any work. By default it is what the machine has free.
  int64_t memory_budget = INT64_MAX;
  Progress progress;
  // Its ranks all pass the same arguments. If it splits the model, only rank 0 gets the result's
  // parameters, which it keeps in a nameless file in this folder.
  Mesh mesh;
  std::filesystem::path scratch_folder = ".";
  // Short windows go through the model together, up to this many tokens, which is faster. Each
  // still attends only to itself.
  int64_t tokens_at_once = 0;
};

// Norms, biases and learned positions stay in float. The embedding and the head are rounded, with a
// scale search if the method is `mse`, or if they have 4 bits or fewer and it is not `rtn`. An
// error names the layer that it arose in.
runtime::ModelData quantize_model(const runtime::ModelData& model, const Plan& plan,
                                  TrainingBackend& backend, const QuantizeOptions& options = {});

// For memory_needed().
CalibrationSize calibration_size(const QuantizeOptions& options);

// How quantize_model() would share out the model. Fails if the mesh cannot split it.
std::shared_ptr<runtime::Split> split_for(const runtime::ModelData& model, const Plan& plan,
                                          const Mesh& mesh);

// Gives a layer its planned grids for activations, calibrating those that need it.
void set_activation_grids(runtime::ModelData& model, const std::string& name, const Plan& plan,
                          const Statistics& statistics);

}  // namespace ingot::ptq
