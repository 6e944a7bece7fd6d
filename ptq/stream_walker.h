#pragma once

// Takes calibration windows through a model, and stops wherever linear layers read an input. So
// memory holds only their residual streams, and the statistics of one input.

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "ptq/calibration_data.h"
#include "ptq/methods/method.h"
#include "runtime/model/transformer.h"
#include "runtime/split.h"

namespace ingot::ptq {

// Call gather() for each of the linear groups of the split's graph, in order. Each replica takes
// some of the groups of windows.
class StreamWalker {
 public:
  struct Options {
    const std::vector<WindowGroup>& groups;
    // Whether the activations must not vary with the threads, which is slower where oneDNN has bf16
    // instructions to use.
    bool in_fixed_order;
  };

  // The model is whole and in float. It and the back end outlive the walker, which waits for the
  // streams of any earlier blocks.
  StreamWalker(const runtime::ModelData& model, std::shared_ptr<runtime::Split> split,
               const Options& options, TrainingBackend& backend);

  // What each calibration token counts for, over all the groups of windows. None stands for ones.
  using TokenWeights = std::span<const float>;

  // Shows `watch` the layers' input for each of this rank's groups, and returns the second moment
  // of all under each of the `weightings`. Fails with kNumeric if an input is not finite.
  std::vector<Tensor> gather(const runtime::LinearGroup& layers,
                             std::span<const TokenWeights> weightings,
                             const std::function<void(const Tensor&)>& watch);
  // To the ranks that hold the next blocks.
  void pass_streams();

  // This rank's rows of a layer, and all of such a layer's output.
  LinearWeights float_layer(const std::string& name) const;
  Tensor output_of(const LinearWeights& layer, const Tensor& input);

 private:
  // Adds one group of windows. `weights` start at its first token.
  void accumulate(const Tensor& inputs, TokenWeights weights, Tensor& moment);

  const runtime::ModelData& model_;
  std::shared_ptr<runtime::Split> split_;
  TrainingBackend& backend_;
  bool in_fixed_order_;
  runtime::Transformer transformer_;
  runtime::Workspace workspace_;
  int64_t first_token_ = 0;  // Of this rank's groups, among all.
  // For each group: the lengths of its windows, and its streams.
  std::vector<std::vector<int64_t>> lengths_;
  std::vector<runtime::Streams> streams_;
};

}  // namespace ingot::ptq
