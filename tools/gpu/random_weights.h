#pragma once

// Models of real shapes, made on a GPU in a second or two.

#include <optional>
#include <string_view>

#include "core/autograd/training_backend.h"
#include "core/random.h"
#include "runtime/model/model_data.h"

namespace ingot::gpu {

// "135m", "1b" or "8b": the shapes of SmolLM2-135M, Llama 3.2 1B and Llama 3 8B. "tiny" is for the
// shim.
runtime::ModelSpec shape_named(std::string_view name);

class RandomWeights {
 public:
  // The back end outlives this.
  explicit RandomWeights(TrainingBackend& backend);

  // f32 on the device, normal with a deviation of 0.02. Large ones repeat themselves.
  Tensor matrix(Shape shape);
  // With weights of `float_type` if there is no scheme.
  runtime::ModelData model(const runtime::ModelSpec& spec, const std::optional<Scheme>& scheme,
                           DType float_type);

 private:
  TrainingBackend& backend_;
  Random random_{0};
  Tensor source_;
};

// With the tensor scale that calibration would give inputs of this largest magnitude.
std::optional<QuantSpec> calibrated(const std::optional<QuantSpec>& inputs, float magnitude);

}  // namespace ingot::gpu
