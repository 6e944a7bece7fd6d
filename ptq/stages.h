#pragma once

// Takes calibration windows through a model one stage at a time, so that memory holds only their
// residual streams and one stage's statistics.

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "ptq/calibration_data.h"
#include "ptq/methods/method.h"
#include "runtime/model/transformer.h"

namespace ingot::ptq {

// Layers that read one input.
struct StageLayers {
  int64_t block;
  runtime::Stage stage;
  std::vector<std::string> names;

  bool adds_to_stream() const {
    return stage == runtime::Stage::kAttentionOutput || stage == runtime::Stage::kMlpOutput;
  }
};

// In the order in which they run.
std::vector<StageLayers> stages_of(const runtime::ModelSpec& spec);

// Visit every stage in order: gather(), and then advance() once its layers are quantized.
class StageWalker {
 public:
  // `result` is the model as quantized so far. It is run only for Moment::kOfQuantizedInputs. The
  // models and the back end outlive the walker.
  StageWalker(const runtime::ModelData& original, const runtime::ModelData& result,
              const Windows& windows, Method::Moment moments, TrainingBackend& backend);

  // Shows `watch` the float model's input for each window, and returns the moments if any are
  // wanted. Fails with kNumeric if an input is not finite.
  Moments gather(const StageLayers& layers, bool wants_moments,
                 const std::function<void(const Tensor&)>& watch);
  void advance(const StageLayers& layers);

 private:
  void follow_result();
  void add_output(const LinearWeights& layer, const Tensor& input, Tensor& stream);

  const runtime::ModelData& original_;
  const runtime::ModelData& result_;
  TrainingBackend& backend_;
  runtime::Transformer float_transformer_;
  std::optional<runtime::Transformer> quantized_;
  runtime::Workspace float_workspace_;
  runtime::Workspace quantized_workspace_;
  // [tokens, width] for each window.
  std::vector<Tensor> float_streams_;
  std::vector<Tensor> quantized_streams_;
};

}  // namespace ingot::ptq
