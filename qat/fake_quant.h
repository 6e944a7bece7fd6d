#pragma once

// Layers that train in float and compute with the packed weights and the kernels that will ship.

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "core/autograd/modules.h"
#include "core/autograd/ops.h"
#include "core/error.h"
#include "runtime/model/model_data.h"

namespace ingot::qat {

// Ends the name of the parameter that multiplies a layer's scales.
inline constexpr std::string_view kScaleFactorsSuffix = ".scale_factors";
// The same for its LoRA adapters.
inline constexpr std::string_view kLoraDownSuffix = ".lora_a";
inline constexpr std::string_view kLoraUpSuffix = ".lora_b";
// The same for the two parts of AddedRows.
inline constexpr std::string_view kTokenRowsSuffix = ".token_rows";
inline constexpr std::string_view kTokenUnitSuffix = ".token_unit";

// What is added to some tokens' rows in an embedding or a head: `rows`, times `unit`.
struct AddedRows {
  std::vector<int32_t> tokens;
  Variable rows;  // [tokens, columns]
  Variable unit;  // [columns], frozen.
};

// Whether the parameter of this name is one of those, which the float model does not have.
bool is_extra_parameter(std::string_view name);

// A latent float matrix and the form that it ships in. Tied layers share one.
class FakeQuantWeight {
 public:
  // Its scales follow from the latent matrix, by the grid's rule.
  FakeQuantWeight(std::string name, Variable latent, const QuantSpec& spec)
      : name_(std::move(name)), latent_(std::move(latent)), spec_(spec) {}
  // Its codes come from rounding the latent matrix on the grids of `start`, which stay as they are.
  // Where it can, it learns a factor for each scale; so a change of scale changes no code. If
  // `start` is in float, so is this.
  FakeQuantWeight(std::string name, Variable latent, const Weight& start);

  const Variable& latent() const { return latent_; }
  NamedVariables extra_parameters() const;
  // From now on, what is rounded is the latent matrix plus their product, or plus these rows.
  void add(ops::Adapters adapters);
  void add(AddedRows added);
  const ops::Adapters& adapters() const { return adapters_; }

  // Packs again only if a parameter has changed: once for each optimizer step, however many forward
  // passes that step has. An earlier result stays valid in the copies made of it.
  // Unless it is `quantized`, it is the matrix before rounding, in the back end's product_type().
  const Weight& stored(TrainingBackend& backend, bool quantized = true);
  // What to give an operation that computes with stored(), so that its gradient reaches both
  // parameters.
  Variable trained(Tape& tape);
  // The bits of stored(), on the host. Fails with kNumeric if a parameter is not finite.
  Weight shipped(ThreadPool& threads) const;

  bool packs() const { return spec_ || start_; }
  // From now on it never reads the latent matrix, and stored() is what was last received.
  void leave_to_another_rank() { is_remote_ = true; }
  void receive(Weight stored, bool quantized);

 private:
  uint64_t version() const;
  // If so, the latent matrix is only read for a pass in float.
  bool keeps_codes() const {
    return start_ && !latent_.needs_gradient() && !adapters_.up && !added_.rows;
  }
  bool is_current(bool quantized) const {
    return stored_version_ == version() && stored_is_quantized_ == quantized;
  }
  const Weight& received(bool quantized) const;
  Tensor merged(TrainingBackend& backend) const;

  std::string name_;
  Variable latent_;
  std::optional<QuantSpec> spec_;
  std::optional<Weight> start_;
  Variable factors_;  // [rows, supers], or none.
  ops::Adapters adapters_;
  AddedRows added_;
  std::optional<Weight> stored_;
  bool stored_is_quantized_ = true;
  uint64_t stored_version_ = 0;
  bool is_remote_ = false;
};

class FakeQuantLinear final : public Linear {
 public:
  // The grids and the input scales, which may be none, do not train.
  FakeQuantLinear(std::shared_ptr<FakeQuantWeight> weight, Variable bias,
                  const runtime::ActivationGrids& grids, Tensor input_scales = {})
      : Linear(weight->latent(), std::move(bias)),
        quantized_(std::move(weight)),
        grids_(grids),
        input_scales_(std::move(input_scales)) {}

  Variable forward(Tape& tape, const Variable& input) override;
  NamedVariables extra_parameters() const override;
  // From now on their product is added to the layer's output, as in runtime::AdapterData.
  void add_beside(ops::Adapters adapters) { beside_ = std::move(adapters); }
  const ops::Adapters& beside() const { return beside_; }
  FakeQuantWeight& quantized() const { return *quantized_; }
  const runtime::ActivationGrids& grids() const { return grids_; }
  const Tensor& input_scales() const { return input_scales_; }

 private:
  std::shared_ptr<FakeQuantWeight> quantized_;
  runtime::ActivationGrids grids_;
  Tensor input_scales_;
  ops::Adapters beside_;
};

class FakeQuantEmbedding final : public Embedding {
 public:
  explicit FakeQuantEmbedding(std::shared_ptr<FakeQuantWeight> table)
      : Embedding(table->latent()), quantized_(std::move(table)) {}

  Variable forward(Tape& tape, std::span<const int32_t> ids) override;
  NamedVariables extra_parameters() const override { return quantized_->extra_parameters(); }
  FakeQuantWeight& quantized() const { return *quantized_; }

 private:
  std::shared_ptr<FakeQuantWeight> quantized_;
};

// A layer as one of those two.
template <class Prepared, class Layer>
const Prepared& as_prepared(const std::string& name, const Layer& layer) {
  const auto* prepared = dynamic_cast<const Prepared*>(&layer);
  if (prepared == nullptr) {
    fail(ErrorCode::kInvalidArgument, "{} is a float layer; prepare the model first", name);
  }
  return *prepared;
}

}  // namespace ingot::qat
