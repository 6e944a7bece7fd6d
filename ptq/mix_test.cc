#include "ptq/mix.h"

#include "core/quant/grids.h"
#include "ptq/quantize_model.h"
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

// As a publisher's QAT model in bf16: codes times a trained scale of either sign for each block.
// Only some blocks have the lowest code.
Tensor on_q4(const Shape& shape, Random& random) {
  Tensor values = Tensor::empty(DType::kF32, shape);
  for (int64_t first = 0; first < values.size(); first += 32) {
    const auto scale = static_cast<float>(static_cast<F16>(0.02 + 0.01 * random.normal()));
    const int lowest = -static_cast<int>(random.bits() % 8) - 1;
    for (float& value : values.values().subspan(first, 32))
      value = scale * static_cast<float>(lowest + static_cast<int>(random.bits() % (-2L * lowest)));
  }
  return values.to(DType::kBf16);
}

TEST(MixSearch, WeightsThatLieOnQ4KeepTheirCodesUnlessTheBudgetIsSmaller) {
  runtime::ModelData model = tiny_model("tiny_gemma4");
  Random random(1);
  std::vector<std::string> matrices;
  for (const runtime::LayerSpec& layer : runtime::layers_of(model.info.spec)) {
    if (!layer.multiplies()) continue;
    model.parameters.at(layer.weight_name) = on_q4(layer.shape, random);
    matrices.push_back(layer.weight_name);
  }
  const auto backend = cpu::make_training_backend({1});
  const Windows windows = random_windows(4, 32, 1);
  const auto quantized = [&](const std::string& recipe) {
    const MixSearch search(model, recipe_of(recipe), {});
    const Curvature curvature = measure_curvature(
        model, {grouped(windows, 0), true, true, false, {}, search.input_grids()}, *backend, {});
    const Mix mix = search.best(curvature, backend->forward().threads());
    return quantize_model(model, plan_of(mix.recipe, model.info.spec), *backend, {windows});
  };
  for (const char* recipe : {"preset: 'w4a8'", "bits: 8", "bits: 6 target: 'gguf'"}) {
    const runtime::ModelData result = quantized(recipe);
    for (const std::string& name : matrices) {
      const Weight& weight = result.parameters.at(name);
      ASSERT_EQ(weight.packed()->spec(), grids::kQ4) << recipe << ": " << name;
      const Tensor published = model.parameters.at(name).dense()->to(DType::kF32);
      std::vector<float> values(published.size());
      weight.read_rows(0, weight.rows(), values.data());
      for (int64_t i = 0; i < published.size(); ++i)
        ASSERT_NEAR(values[i], published.data()[i], std::abs(values[i]) / 128) << name;
    }
  }
  EXPECT_TRUE(std::ranges::any_of(quantized("bits: 4").parameters, [](const auto& named) {
    return named.second.packed() != nullptr && bits_of(named.second.packed()->spec().format) < 4;
  }));
}

}  // namespace
}  // namespace ingot::ptq
