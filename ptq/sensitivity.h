#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/autograd/training_backend.h"
#include "ptq/observer.h"
#include "runtime/model.h"

namespace ingot::ptq {

struct LayerSensitivity {
  std::string name;
  // The root mean square of the change in the layer's output when it alone is quantized, over that
  // of the output.
  double relative_error;
  Observer inputs;
};

// Runs the float model on windows of `context` tokens, and each quantized layer beside its float
// one. The layers come in the order in which they run.
std::vector<LayerSensitivity> measure_sensitivity(const runtime::Model& original,
                                                  const runtime::ModelData& quantized,
                                                  std::span<const int32_t> tokens, int64_t context,
                                                  const std::shared_ptr<TrainingBackend>& backend);

}  // namespace ingot::ptq
