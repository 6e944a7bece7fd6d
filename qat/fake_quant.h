#pragma once

// Layers that train in float and compute with the packed weights and the kernels that will ship.

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "core/autograd/modules.h"
#include "core/quant/packed_matrix.h"

namespace ingot::qat {

// A latent float matrix and its packed form. Tied layers share one.
class FakeQuantWeight {
 public:
  FakeQuantWeight(std::string name, Variable latent, const QuantSpec& spec)
      : name_(std::move(name)), latent_(std::move(latent)), spec_(spec) {}

  const Variable& latent() const { return latent_; }
  const QuantSpec& spec() const { return spec_; }
  // Packs again only if the latent matrix has changed: once for each optimizer step, however many
  // forward passes that step has. An earlier result stays valid in the copies made of it.
  const PackedMatrix& packed(TrainingBackend& backend);
  // The same bits on the host. Fails with kNumeric if the latent matrix is not finite.
  Weight shipped(ThreadPool& threads) const;

 private:
  bool is_current() const { return packed_ && packed_version_ == latent_.version(); }

  std::string name_;
  Variable latent_;
  QuantSpec spec_;
  std::optional<PackedMatrix> packed_;
  uint64_t packed_version_ = 0;
};

class FakeQuantLinear final : public Linear {
 public:
  FakeQuantLinear(std::shared_ptr<FakeQuantWeight> weight, Variable bias,
                  const std::optional<QuantSpec>& inputs)
      : Linear(weight->latent(), std::move(bias)), quantized_(std::move(weight)), inputs_(inputs) {}

  Variable forward(Tape& tape, const Variable& input) override;
  FakeQuantWeight& quantized() const { return *quantized_; }
  const std::optional<QuantSpec>& inputs() const { return inputs_; }

 private:
  std::shared_ptr<FakeQuantWeight> quantized_;
  std::optional<QuantSpec> inputs_;
};

class FakeQuantEmbedding final : public Embedding {
 public:
  explicit FakeQuantEmbedding(std::shared_ptr<FakeQuantWeight> table)
      : Embedding(table->latent()), quantized_(std::move(table)) {}

  Variable forward(Tape& tape, std::span<const int32_t> ids) override;
  FakeQuantWeight& quantized() const { return *quantized_; }

 private:
  std::shared_ptr<FakeQuantWeight> quantized_;
};

}  // namespace ingot::qat
