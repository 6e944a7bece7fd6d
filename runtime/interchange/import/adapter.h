#pragma once

// Merges a PEFT LoRA adapter into a model's tensors, so that the model computes what peft's does.
//
// A matrix W becomes W + s B A, where A is [rank, inputs], B is [outputs, rank] and s is
// AdapterConfig::scale_of(). DoRA then scales each output's weights to a trained length. The result
// is f32: much of a fine-tune's update is below the last bit of a bf16 weight.

#include <map>
#include <string>

#include "core/tensor.h"
#include "core/thread_pool.h"
#include "runtime/interchange/import/adapter_config.h"
#include "runtime/model/adapter.h"
#include "runtime/model/spec.h"

namespace ingot::importing {

// Whether these hold a LoRA's matrices, as the state dict of a whole PeftModel does.
bool has_lora_tensors(const TensorMap& tensors);

// A base model's tensors are float, with the names that unwrapped() gives.
class Adapter {
 public:
  // `tensors` are as their file names them. Fails on one that a merge has no use for.
  Adapter(AdapterConfig config, const TensorMap& tensors);

  // A head that was tied gets a tensor of its own, which is the embedding's if they are still
  // alike.
  TensorMap merged_into(TensorMap base, bool tied_head, ThreadPool& threads) const;

  // The adapter apart from any weights, for a model of this spec. Fails, and names the part, if it
  // does more than add LoRA to linear layers of the blocks.
  runtime::AdapterData apart(const runtime::ModelSpec& spec) const;

  bool uses_dora() const { return config_.uses_dora(); }

  // How much of the adapter's update `weights` hold beyond `base`, in a few layers: 0 if they are
  // the base's, and 1 if they are merged. With no base, this is the update's share of the weights
  // themselves, which also follows any likeness that the two had before.
  double share_in(const TensorMap& weights, const TensorMap* base, ThreadPool& threads) const;

 private:
  // The adapter's tensors for one module. Any of them may be absent.
  struct Module {
    Tensor lora_a, lora_b, lora_bias, magnitudes, token_rows;
    bool is_embedding = false;
    TensorMap replaced;  // The base's own "weight" or "bias", as it was after training.
    TensorMap own_copy;  // The same, of a copy that only this module uses.
  };

  Tensor with_update(const std::string& name, const Module& module, const Tensor& weight,
                     ThreadPool& threads) const;
  void merge(const std::string& name, const Module& module, TensorMap& tensors,
             ThreadPool& threads) const;

  AdapterConfig config_;
  std::map<std::string, Module> modules_;  // By their names in the base.
};

}  // namespace ingot::importing
