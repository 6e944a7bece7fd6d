#pragma once

// Takes calibration windows through a model, and stops wherever linear layers read an input. So
// memory holds only their residual streams, and the statistics of one input.

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ptq/calibration_data.h"
#include "ptq/methods/method.h"
#include "runtime/model/transformer.h"
#include "runtime/split.h"

namespace ingot::ptq {

// Visit each of the linear groups of the split's graph in order: gather(), and then advance() once
// its layers are quantized. Each replica takes some of the groups of windows.
class StreamWalker {
 public:
  struct Options {
    const std::vector<WindowGroup>& groups;
    Method::Moment moments;
    // Whether the float model's activations must not vary with the threads, which is slower where
    // oneDNN has bf16 instructions to use.
    bool in_fixed_order;
  };

  // `original` is whole. `result` is this rank's shard, as quantized so far; it is run only for
  // Moment::kOfQuantizedInputs. The models and the back end outlive the walker. It waits for the
  // streams of any earlier blocks.
  StreamWalker(const runtime::ModelData& original, const runtime::ModelData& result,
               std::shared_ptr<runtime::Split> split, const Options& options,
               TrainingBackend& backend);

  // Shows `watch` the float model's input for each of this rank's groups, and returns the moments
  // of all if any are wanted. Fails with kNumeric if an input is not finite.
  Moments gather(const runtime::LinearGroup& layers, bool wants_moments,
                 const std::function<void(const Tensor&)>& watch);
  void advance(const runtime::LinearGroup& layers);
  // To the ranks that hold the next blocks.
  void pass_streams();

  // This rank's rows of a layer, and all of such a layer's output.
  LinearWeights float_layer(const std::string& name) const;
  Tensor output_of(const LinearWeights& layer, const Tensor& input);

 private:
  Moments no_moments(const runtime::LinearGroup& layers) const;
  // total += transpose(left) * right
  void accumulate(const Tensor& left, const Tensor& right, Tensor& total);

  const runtime::ModelData& original_;
  const runtime::ModelData& result_;
  std::shared_ptr<runtime::Split> split_;
  TrainingBackend& backend_;
  bool in_fixed_order_;
  runtime::Transformer float_transformer_;
  std::optional<runtime::Transformer> quantized_;
  runtime::Workspace float_workspace_;
  runtime::Workspace quantized_workspace_;
  // For each group: the lengths of its windows, and its streams, which are [tokens, width].
  std::vector<std::vector<int64_t>> lengths_;
  std::vector<Tensor> float_streams_;
  std::vector<Tensor> quantized_streams_;
};

}  // namespace ingot::ptq
