#include "tools/fuzz/small_model.h"

#include <array>

#include "core/random.h"

namespace ingot::fuzz {

runtime::ModelData small_float_model(uint64_t seed) {
  runtime::ModelData model;
  model.info.spec = {
      .family = "llama",
      .vocabulary = 16,
      .width = 32,
      .max_positions = 8,
      .norm_epsilon = 1e-5f,
      .tied_head = true,
      .blocks = runtime::repeated_blocks(
          1, {.heads = 2, .kv_heads = 1, .head_size = 16, .rope = runtime::RopeSpec()},
          {.width = 32})};
  model.info.generation = {.stop_tokens = {2}, .start_token = 1};
  Random random(seed);
  for (const runtime::LayerSpec& layer : runtime::layers_of(model.info.spec)) {
    Tensor weight = Tensor::empty(DType::kF32, layer.shape);
    for (float& value : weight.values()) value = static_cast<float>(random.normal());
    model.parameters[layer.weight_name] = weight;
  }
  return model;
}

runtime::ModelData small_quantized_model(uint64_t seed) {
  constexpr std::array kPresets = {"w4a8", "8da4w", "int4wo",   "int8",
                                   "fp8",  "fp4",   "w4a8_awq", "mxfp4"};
  runtime::ModelData model = small_float_model(seed);
  model.info.scheme = "mixed";
  model.info.kv_types = {DType::kI8};
  runtime::AttentionSpec& attention = *model.info.spec.mixers<runtime::AttentionSpec>().front();
  attention.window = 2;
  attention.rope = runtime::RopeSpec{.scaling = {RopeScaling::Kind::kYarn, 2, 4, 1, 32}};
  ThreadPool threads(1);
  for (size_t next = 0; const runtime::LayerSpec& layer : runtime::layers_of(model.info.spec)) {
    Weight& weight = model.parameters.at(layer.weight_name);
    if (layer.shape.size() != 2 || weight.packed() != nullptr) continue;
    const auto [grid, inputs] = Scheme::preset(kPresets.at(next++)).linear;
    weight = PackedMatrix::quantize(*weight.dense(), grid, threads);
    if (inputs && layer.multiplies())
      model.activations[layer.name].inputs =
          inputs->is_calibrated() ? inputs->fitted_to(4) : inputs;
  }
  return model;
}

}  // namespace ingot::fuzz
