#include "qat/lora.h"

#include <cmath>
#include <set>
#include <vector>

#include "core/error.h"
#include "core/random.h"
#include "qat/encoder_head.h"
#include "qat/fake_quant.h"

namespace ingot::qat {
namespace {

struct LayerFinder final : ModuleVisitor {
  void linear(const std::string& name, std::unique_ptr<Linear>& layer) override {
    as_prepared<FakeQuantLinear>(name, *layer);
    if (name != runtime::kHeadName) linears.push_back(static_cast<FakeQuantLinear*>(layer.get()));
  }
  void embedding(const std::string& name, std::unique_ptr<Embedding>& layer) override {
    taken.insert(&as_prepared<FakeQuantEmbedding>(name, *layer).quantized());
  }

  std::vector<FakeQuantLinear*> linears;
  std::set<FakeQuantWeight*> taken;
};

// Returns the layers that are to get adapters.
std::vector<FakeQuantLinear*> freeze(Module& prepared, int64_t rank) {
  require(rank >= 1, "LoRA's rank is at least 1, not {}", rank);
  LayerFinder found;
  prepared.visit(found);
  for (const auto& [name, parameter] : prepared.parameters()) {
    require(!name.ends_with(kLoraUpSuffix), "the network has adapters already");
  }
  // An encoder's head is small, stays in float, and may be new.
  const auto* model = dynamic_cast<const LanguageModel*>(&prepared);
  const bool is_encoder = model != nullptr && model->info().spec.encoder;
  for (const auto& [name, parameter] : prepared.parameters()) {
    if (!is_encoder || !is_of_encoder_head(name)) parameter.freeze();
  }
  std::vector<FakeQuantLinear*> layers;
  for (FakeQuantLinear* layer : found.linears) {
    if (found.taken.insert(&layer->quantized()).second) layers.push_back(layer);
  }
  return layers;
}

ops::Adapters first_adapters(const FakeQuantLinear& layer, int64_t rank, Random& random) {
  const Tensor& base = layer.weight().value();
  Tensor down = Tensor::empty(DType::kF32, {rank, base.columns()});
  for (float& value : down.values())
    value = static_cast<float>((2 * random.uniform() - 1) / std::sqrt(base.columns()));
  return {Variable(down.on(base.device()), true),
          Variable(Tensor::zeros(DType::kF32, {base.rows(), rank}, base.device()), true)};
}

}  // namespace

void add_lora(Module& prepared, int64_t rank, uint64_t seed) {
  Random random(seed);
  for (FakeQuantLinear* layer : freeze(prepared, rank))
    layer->quantized().add(first_adapters(*layer, rank, random));
}

void add_adapter(LanguageModel& prepared, int64_t rank, uint64_t seed) {
  require(prepared.start() && !prepared.info().spec.encoder,
          "an adapter needs a language model that was prepared from a quantized start");
  Random random(seed);
  for (FakeQuantLinear* layer : freeze(prepared, rank))
    layer->add_beside(first_adapters(*layer, rank, random));
}

}  // namespace ingot::qat
