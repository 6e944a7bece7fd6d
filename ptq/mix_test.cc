#include "ptq/mix.h"

#include "ptq/testing.h"
#include "runtime/cpu/training_backend.h"
#include "runtime/interchange/export/testing.h"

namespace ingot::ptq {
namespace {

using namespace ingot::testing;

TEST(MixSearch, ForGgufALayerWithAHugeInputGetsATypeOfSmallBlocks) {
  runtime::ModelData model = tiny_model("tiny_llama");
  model.info.spec.width = 256;
  model = refilled(model);
  for (const runtime::LayerSpec& layer : runtime::layers_of(model.info.spec)) {
    if (layer.shape.size() == 2)
      model.parameters.at(layer.weight_name) = random_tensor(layer.shape, layer.shape[0], 0.05);
  }
  const auto backend = cpu::make_training_backend({1});
  const auto super_size = [&] {
    const MixSearch search(model, recipe_of("bits: 4.4 target: 'gguf'"), {});
    const Curvature curvature = measure_curvature(
        model, {grouped(random_windows(8, 32, 1), 0), true, true, false, {}, search.input_grids()},
        *backend, {});
    const Plan plan =
        plan_of(search.best(curvature, backend->forward().threads()).recipe, model.info.spec);
    return plan.layers.at("model.layers.0.mlp.up_proj").weights.value_or(QuantSpec()).super_size;
  };
  const auto set_first_input = [&](const std::string& parameter, float value) {
    Tensor values = *model.parameters.at("model.layers.0." + parameter + ".weight").dense();
    for (int64_t i = 0; i < values.size(); i += 256) values.data()[i] = value;
  };
  set_first_input("mlp.gate_proj", 0);
  set_first_input("mlp.up_proj", 0);
  EXPECT_EQ(super_size(), 256);
  set_first_input("post_attention_layernorm", 200);
  EXPECT_NE(super_size(), 256);
}

}  // namespace
}  // namespace ingot::ptq
