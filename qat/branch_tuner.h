#pragma once

// Gradient steps on some layers of one branch, before they are rounded.
//
// Least squares can fit only a layer that adds straight to the residual stream. Those before an
// activation or attention hold most of a block's weights, and make up for about as much error
// again. They take one pass of natural gradient steps, so no token is seen twice and none is
// learned by heart. A step is taken in the coordinates where the inputs are white, and each row's
// is divided by how much the stream depends on that row.

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/autograd/modules.h"
#include "core/cluster/communicator.h"
#include "ptq/methods/input_factor.h"
#include "ptq/taped_model.h"

namespace ingot::qat {

// Whole sequences, one after another. The tensors are where the back end computes.
struct BranchExample {
  const std::vector<int64_t>& lengths;
  std::vector<Tensor> streams;  // As runtime::Streams, before the branch.
  Tensor target;                // What the residual one should be after.
  std::vector<float> weights;   // Of each token's squared error.
  Tensor channel_factors;       // [width], which multiply each token's errors.
};

// Every rank makes the same calls, each with an example of its own or with null.
class BranchTuner {
 public:
  // `original` gives the layers' first values. Of `model` come the branch's other layers, as they
  // are to compute. `inputs` is the factor of what `layers` read, as a sum of this total weight.
  // The model, the back end and the ranks outlive it.
  BranchTuner(const runtime::ModelData& original, const runtime::ModelData& model,
              const runtime::LinearGroup& layers, const ptq::InputFactor& inputs, double weight,
              TrainingBackend& backend, Communicator& ranks);

  // Measures how much the stream depends on each row. At least one comes before the steps.
  void probe(const BranchExample* example, uint64_t seed);
  // `pace` should fall from 1 towards 0.
  void step(const BranchExample* example, double pace);

  // One of the layers' weights: f32, on the host.
  Tensor tuned(const std::string& name) const;

 private:
  class Layers;
  struct Tuned {
    Variable white;                 // The weight, for whitened inputs.
    std::vector<float> curvatures;  // For each row, summed over the probes.
  };

  Variable run(const BranchExample& example);
  std::vector<float> squares_of_rows(const Tensor& gradient);
  void move(Tuned& layer, double rate, double noise);

  const runtime::ModelData& original_;
  const runtime::ModelInfo& info_;
  int segment_;
  TrainingBackend& backend_;
  Communicator& ranks_;
  Tensor root_;       // R, where R R' is the mean of x x'.
  Tensor whitening_;  // Its inverse.
  std::map<std::string, Tuned> tuned_;
  Variable read_;   // The newest input of those layers,
  Variable white_;  // and its whitened form, which they share.
  ptq::TapedModel taped_;
  Tape tape_;
  double probes_ = 0;
};

}  // namespace ingot::qat
