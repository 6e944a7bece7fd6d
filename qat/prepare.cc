#include "qat/prepare.h"

#include <utility>
#include <vector>

#include "core/error.h"
#include "qat/fake_quant.h"

namespace ingot::qat {
namespace {

class Preparer final : public ModuleVisitor {
 public:
  explicit Preparer(const Scheme& scheme) : scheme_(scheme) {}

  void linear(const std::string& name, std::unique_ptr<Linear>& layer) override {
    const LayerScheme& grids = name == runtime::kHeadName ? scheme_.head : scheme_.linear;
    layer = std::make_unique<FakeQuantLinear>(weight_for(name, layer->weight(), grids.weights),
                                              layer->bias(), grids.inputs);
  }

  void embedding(const std::string& name, std::unique_ptr<Embedding>& layer) override {
    layer = std::make_unique<FakeQuantEmbedding>(
        weight_for(name, layer->weight(), scheme_.head.weights));
  }

 private:
  std::shared_ptr<FakeQuantWeight> weight_for(const std::string& name, const Variable& latent,
                                              const QuantSpec& spec) {
    for (const auto& weight : weights_) {
      if (weight->latent() == latent) return weight;
    }
    return weights_.emplace_back(std::make_shared<FakeQuantWeight>(name, latent, spec));
  }

  const Scheme& scheme_;
  std::vector<std::shared_ptr<FakeQuantWeight>> weights_;
};

class Converter final : public ModuleVisitor {
 public:
  Converter(runtime::ModelData& result, ThreadPool& threads) : result_(result), threads_(threads) {}

  void linear(const std::string& name, std::unique_ptr<Linear>& layer) override {
    const auto& prepared = as<FakeQuantLinear>(name, *layer);
    if (prepared.inputs()) result_.activations[name].inputs = prepared.inputs();
    parameter(name + ".bias", prepared.bias());
    if (name == runtime::kHeadName && result_.info.spec.tied_head) return;
    result_.parameters[name + ".weight"] = prepared.quantized().shipped(threads_);
  }

  void embedding(const std::string& name, std::unique_ptr<Embedding>& layer) override {
    result_.parameters[name + ".weight"] =
        as<FakeQuantEmbedding>(name, *layer).quantized().shipped(threads_);
  }

  void parameter(const std::string& name, const Variable& variable) override {
    if (variable) result_.parameters[name] = variable.value().on_host().clone();
  }

 private:
  template <class Prepared, class Layer>
  static const Prepared& as(const std::string& name, const Layer& layer) {
    const auto* prepared = dynamic_cast<const Prepared*>(&layer);
    if (prepared == nullptr) {
      fail(ErrorCode::kInvalidArgument, "{} is a float layer; prepare the model first", name);
    }
    return *prepared;
  }

  runtime::ModelData& result_;
  ThreadPool& threads_;
};

}  // namespace

void prepare(LanguageModel& model, const Scheme& scheme) {
  for (const LayerScheme& grids : {scheme.linear, scheme.head}) {
    check_weight_spec(grids.weights);
    if (grids.inputs) check_activation_spec(*grids.inputs);
    if (grids.inputs && grids.inputs->is_calibrated()) {
      fail(ErrorCode::kUnsupported,
           "{} has calibrated activations, which QAT cannot train; use `quantize`", scheme.name);
    }
  }
  Preparer preparer(scheme);
  model.visit(preparer);
  model.adopt(scheme);
}

runtime::Model convert(LanguageModel& model, ThreadPool& threads) {
  runtime::ModelData result = {model.info()};
  Converter converter(result, threads);
  model.visit(converter);
  return runtime::Model(std::move(result));
}

}  // namespace ingot::qat
