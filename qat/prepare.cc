#include "qat/prepare.h"

#include <functional>
#include <utility>
#include <vector>

#include "core/autograd/fixed_grids.h"
#include "core/error.h"
#include "core/standard_floats.h"
#include "qat/fake_quant.h"

namespace ingot::qat {
namespace {

// `describe` gives what a linear layer does to its activations.
class Preparer final : public ModuleVisitor {
 public:
  using MakeWeight = std::function<FakeQuantWeight(const std::string& name, const Variable& latent,
                                                   bool is_table)>;
  using Describe = std::function<LinearWeights(const std::string& name)>;

  Preparer(MakeWeight make_weight, Describe describe)
      : make_weight_(std::move(make_weight)), describe_(std::move(describe)) {}

  void linear(const std::string& name, std::unique_ptr<Linear>& layer) override {
    const LinearWeights shipped = describe_(name);
    layer = std::make_unique<FakeQuantLinear>(
        weight_for(name, layer->weight(), false), layer->bias(),
        runtime::ActivationGrids{shipped.inputs, shipped.outputs}, shipped.input_scales);
  }

  void embedding(const std::string& name, std::unique_ptr<Embedding>& layer) override {
    layer = std::make_unique<FakeQuantEmbedding>(weight_for(name, layer->weight(), true));
  }

 private:
  std::shared_ptr<FakeQuantWeight> weight_for(const std::string& name, const Variable& latent,
                                              bool is_table) {
    for (const auto& weight : weights_) {
      if (weight->latent() == latent) return weight;
    }
    return weights_.emplace_back(
        std::make_shared<FakeQuantWeight>(make_weight_(name, latent, is_table)));
  }

  MakeWeight make_weight_;
  Describe describe_;
  std::vector<std::shared_ptr<FakeQuantWeight>> weights_;
};

class Converter final : public ModuleVisitor {
 public:
  Converter(runtime::ModelData& result, ThreadPool& threads) : result_(result), threads_(threads) {}

  void linear(const std::string& name, std::unique_ptr<Linear>& layer) override {
    const auto& prepared = as_prepared<FakeQuantLinear>(name, *layer);
    if (prepared.grids().inputs || prepared.grids().outputs)
      result_.activations[name] = prepared.grids();
    if (prepared.input_scales())
      result_.parameters[name + ".input_scales"] = prepared.input_scales();
    parameter(name + ".bias", prepared.bias());
    if (name == runtime::kHeadName && result_.info.spec.tied_head) return;
    result_.parameters[name + ".weight"] = prepared.quantized().shipped(threads_);
  }

  void embedding(const std::string& name, std::unique_ptr<Embedding>& layer) override {
    result_.parameters[name + ".weight"] =
        as_prepared<FakeQuantEmbedding>(name, *layer).quantized().shipped(threads_);
  }

  void parameter(const std::string& name, const Variable& variable) override {
    if (variable) result_.parameters[name] = variable.value().on_host().clone();
  }

 private:
  runtime::ModelData& result_;
  ThreadPool& threads_;
};

struct AdapterCollector final : ModuleVisitor {
  void linear(const std::string& name, std::unique_ptr<Linear>& layer) override {
    if (const auto& [down, up] = as_prepared<FakeQuantLinear>(name, *layer).beside(); up)
      adapter.layers[name] = {down.value().on_host().clone(), up.value().on_host().clone()};
  }

  runtime::AdapterData adapter;
};

}  // namespace

void prepare(Module& network, const Scheme& scheme) {
  for (const LayerScheme& grids : {scheme.linear, scheme.head}) {
    check_weight_spec(grids.weights);
    if (grids.inputs) check_activation_spec(*grids.inputs);
    if (grids.inputs && grids.inputs->is_calibrated()) {
      fail(ErrorCode::kUnsupported,
           "{} has calibrated activations, so prepare from a model that was quantized with it",
           scheme.name);
    }
  }
  const auto grids_of = [&](const std::string& name, bool is_table) {
    return is_table || name == runtime::kHeadName ? scheme.head : scheme.linear;
  };
  Preparer preparer(
      [&](const std::string& name, const Variable& latent, bool is_table) {
        return FakeQuantWeight(name, latent, grids_of(name, is_table).weights);
      },
      [&](const std::string& name) {
        return LinearWeights{.inputs = grids_of(name, false).inputs};
      });
  network.visit(preparer);
}

void prepare(LanguageModel& model, const Scheme& scheme) {
  prepare(static_cast<Module&>(model), scheme);
  model.adopt(scheme);
}

runtime::ModelData latents_of(const runtime::ModelData& start, Latents place) {
  const auto values_of = place == Latents::kSpread ? spread_latent_values : latent_values;
  start.verify();
  runtime::ModelData latents = {start.info};
  for (const auto& [name, weight] : start.parameters) {
    if (name.ends_with(".input_scales")) continue;
    const bool unpacks = weight.packed() != nullptr && name != runtime::kLayerTableName + ".weight";
    latents.parameters[name] = unpacks ? values_of(*weight.packed()) : weight;
  }
  return latents;
}

void prepare(LanguageModel& model, const runtime::ModelData& start, Trained trained) {
  start.check();
  require(start.info.spec == model.info().spec,
          "the model to prepare has another shape than its start; make it from latents_of(start)");
  Preparer preparer(
      [&](const std::string& name, const Variable& latent, bool /*is_table*/) {
        if (trained == Trained::kScales) latent.freeze();
        return FakeQuantWeight(name, latent, start.parameters.at(name + ".weight"));
      },
      [&](const std::string& name) { return runtime::linear_weights(start, name); });
  model.visit(preparer);
  model.adopt(start);
  for (const auto& [name, parameter] : model.parameters()) {
    if (ptq::never_trains(start.info.spec, name)) parameter.freeze();
  }
}

runtime::Network convert(Module& network, ThreadPool& threads) {
  runtime::ModelData result;
  Converter converter(result, threads);
  network.visit(converter);
  return runtime::Network(std::move(result));
}

runtime::Model convert(LanguageModel& model, ThreadPool& threads) {
  const StandardFloats mode;
  AdapterCollector collector;
  model.visit(collector);
  if (runtime::AdapterData& adapter = collector.adapter; !adapter.layers.empty()) {
    const runtime::Model base(model.start().value());
    adapter.base = base.identity();
    adapter.chat = runtime::chat_settings_of(model.info());
    adapter.rules_json = model.info().generation.rules_json;
    return base.with_adapter(std::move(adapter));
  }
  runtime::ModelData result = {model.info(), model.constants()};
  Converter converter(result, threads);
  model.visit(converter);
  return runtime::Model(std::move(result));
}

}  // namespace ingot::qat
