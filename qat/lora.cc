#include "qat/lora.h"

#include <cmath>
#include <set>
#include <vector>

#include "core/error.h"
#include "core/random.h"
#include "qat/encoder_head.h"
#include "qat/fake_quant.h"
#include "qat/language_model.h"

namespace ingot::qat {
namespace {

struct WeightFinder final : ModuleVisitor {
  void linear(const std::string& name, std::unique_ptr<Linear>& layer) override {
    FakeQuantWeight& weight = as_prepared<FakeQuantLinear>(name, *layer).quantized();
    if (name != runtime::kHeadName) of_linears.push_back(&weight);
  }
  void embedding(const std::string& name, std::unique_ptr<Embedding>& layer) override {
    taken.insert(&as_prepared<FakeQuantEmbedding>(name, *layer).quantized());
  }

  std::vector<FakeQuantWeight*> of_linears;
  std::set<FakeQuantWeight*> taken;
};

}  // namespace

void add_lora(Module& prepared, int64_t rank, uint64_t seed) {
  require(rank >= 1, "LoRA's rank is at least 1, not {}", rank);
  WeightFinder found;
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
  Random random(seed);
  for (FakeQuantWeight* weight : found.of_linears) {
    if (!found.taken.insert(weight).second) continue;
    const Tensor& base = weight->latent().value();
    Tensor down = Tensor::empty(DType::kF32, {rank, base.columns()});
    for (float& value : down.values())
      value = static_cast<float>((2 * random.uniform() - 1) / std::sqrt(base.columns()));
    weight->add({Variable(down.on(base.device()), true),
                 Variable(Tensor::zeros(DType::kF32, {base.rows(), rank}, base.device()), true)});
  }
}

}  // namespace ingot::qat
