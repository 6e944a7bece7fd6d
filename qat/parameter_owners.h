#pragma once

// Which rank updates each parameter of a prepared model: a sharded optimizer, as in ZeRO.
//
// A parameter's owner alone has its optimizer state. Of a quantized layer, the owner alone has the
// latent matrix too: it packs that, and sends the packed form, which is all that the other ranks'
// forward and backward passes read. For 4-bit weights that is a seventh of the bytes.

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/autograd/adamw.h"
#include "core/autograd/gradient_buckets.h"
#include "qat/fake_quant.h"

namespace ingot::qat {

class ParameterOwners {
 public:
  // Drops the latent matrices that other ranks own, and moves the other parameters to `device`.
  // Every rank passes the same model, which outlives this.
  ParameterOwners(Module& model, std::shared_ptr<Communicator> ranks, Device* device);

  NamedVariables own_parameters() const;
  // All that train, from the last layer to the first.
  std::vector<GradientBuckets::Parameter> in_backward_order() const;

  // Brings every rank up to date: after an update, and before a pass that needs the other form of
  // the weights. `quantized` is as in FakeQuantWeight::stored().
  void publish_parameters();
  void publish_weights(TrainingBackend& backend, bool quantized);

  // Calls `use` in rank 0, with the whole optimizer's state, while the model there has every latent
  // matrix. Those of other ranks are mapped from a nameless file in `folder`.
  void with_whole_state(const AdamW& optimizer, const std::filesystem::path& folder,
                        const std::function<void(const AdamW::State&)>& use);

 private:
  struct Entry {
    std::string name;
    Variable variable;
    FakeQuantWeight* packer = nullptr;  // If it is the latent matrix of one that packs.
    int owner = 0;
  };

  void choose_owners();
  bool owns(const Entry& entry) const { return entry.owner == ranks_->rank(); }
  bool is_dropped(const Entry& entry) const {
    return entry.packer != nullptr && !owns(entry) && entry.variable.needs_gradient();
  }
  void drop_latents();

  std::shared_ptr<Communicator> ranks_;
  std::vector<Entry> entries_;     // In the order of the layers.
  std::optional<bool> published_;  // The form of the weights that all ranks have, if it is current.
};

}  // namespace ingot::qat
