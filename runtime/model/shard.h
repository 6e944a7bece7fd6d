#pragma once

#include <cstdint>
#include <span>

#include "core/backend.h"
#include "runtime/model/model_data.h"

namespace ingot::runtime {

// The piece of a model that one of several processes runs: some blocks, and of each matrix in them
// some rows. The processes make the same calls, and these join their results. split_model() makes
// one.
class Shard {
 public:
  virtual ~Shard() = default;

  // Only this shard's segments, with its own widths and heads. The layers are the whole model's.
  virtual const Graph& graph() const = 0;
  // The model with only this shard's parameters, which are views wherever they can be.
  virtual ModelData narrow(const ModelData& whole) const = 0;

  // Runs an op::Gather.
  virtual void gather(const op::Gather& gather, const Tensor& own, Tensor& whole) = 0;
  // All of a layer's output, from all of its input and this shard's rows.
  virtual void multiply(Backend& backend, const Tensor& input, const LinearWeights& layer,
                        Tensor& output) = 0;

  // The graph's streams, from the blocks before these and to those after. Any further tensors are
  // left alone.
  virtual void take_streams(std::span<Tensor> streams) = 0;
  virtual void pass_streams(std::span<const Tensor> streams) = 0;
  // Gives every process the tokens that were chosen where the head is.
  virtual void announce(std::span<int32_t> tokens) = 0;
};

}  // namespace ingot::runtime
