#pragma once

// Post-training quantization, block by block.

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>

#include "core/autograd/training_backend.h"
#include "core/cluster/mesh.h"
#include "core/progress.h"
#include "ptq/calibration_data.h"
#include "ptq/curvature.h"
#include "ptq/memory_estimate.h"
#include "ptq/plan.h"
#include "ptq/statistics.h"
#include "runtime/model/model_data.h"
#include "runtime/split.h"

namespace ingot::ptq {

struct QuantizeOptions {
  Windows windows;  // Text to calibrate on.
  // Statistics of earlier runs, to which those of the windows are added. With this set, every
  // layer's input is observed, whether the plan needs it or not.
  Statistics* statistics = nullptr;
  // In bytes, checked before any work. By default it is what the machine has free.
  std::optional<int64_t> memory_budget;
  Progress progress;
  // Its ranks all pass the same arguments. If it splits the model, only rank 0 gets the result's
  // parameters, which it keeps in a nameless file in this folder.
  Mesh mesh;
  std::filesystem::path scratch_folder = ".";
  // Short windows go through the model together, up to this many tokens, which is faster. Each
  // still attends only to itself.
  int64_t tokens_at_once = 0;
  // Whether the backward pass runs each block again, which takes less memory and more time.
  bool recomputes_blocks = false;
  // Whether the method is only for the embedding and the head, and the blocks are plainly rounded.
  bool only_tables = false;
  // Of these windows, if it has been measured already. A method that weighs tokens needs it.
  std::shared_ptr<const Curvature> curvature;
  // For an encoder, the type of each token of `windows`. If empty, all are 0.
  Windows token_types;

  std::vector<WindowGroup> groups() const { return grouped(windows, tokens_at_once, token_types); }
};

// Norms, biases and learned positions stay in float. With under 8 bits, the embedding and the head
// go through `gptq` if that is the method, and through `mse` for any other but `rtn`. Otherwise
// only `mse` does more than round them. An error names the layer that it arose in.
runtime::ModelData quantize_model(const runtime::ModelData& model, const Plan& plan,
                                  TrainingBackend& backend, const QuantizeOptions& options = {});

// For the options' windows. It checks the model's values first.
std::shared_ptr<const Curvature> curvature_for(const runtime::ModelData& model, const Plan& plan,
                                               TrainingBackend& backend,
                                               const QuantizeOptions& options, bool measures_costs,
                                               std::span<const QuantSpec> input_grids = {});

// For memory_needed().
CalibrationSize calibration_size(const QuantizeOptions& options);

// How quantize_model() would share out the model. Fails if the mesh cannot split it.
std::shared_ptr<runtime::Split> split_for(const runtime::ModelData& model, const Plan& plan,
                                          const Mesh& mesh);

// Gives a layer its planned grids for activations, calibrating those that need it.
void set_activation_grids(runtime::ModelData& model, const std::string& name, const Plan& plan,
                          const Statistics& statistics);

}  // namespace ingot::ptq
