#include "tools/gpu/random_weights.h"

#include <algorithm>
#include <array>
#include <vector>

#include "core/names.h"

namespace ingot::gpu {
namespace {

constexpr int64_t kSourceValues = 1 << 22;

}  // namespace

runtime::ModelSpec shape_named(std::string_view name) {
  struct Sizes {
    int64_t vocabulary, width, mlp_width, layers, heads, kv_heads;
    bool tied_head;
  };
  constexpr Names<Sizes, 4> kShapes = {{{{64, 32, 64, 1, 2, 1, true}, "tiny"},
                                        {{49152, 576, 1536, 30, 9, 3, true}, "135m"},
                                        {{128256, 2048, 8192, 16, 32, 8, true}, "1b"},
                                        {{128256, 4096, 14336, 32, 32, 8, false}, "8b"}}};
  const Sizes sizes = value_in(kShapes, name, "shape");
  const runtime::AttentionSpec attention = {.heads = sizes.heads,
                                            .kv_heads = sizes.kv_heads,
                                            .head_size = sizes.width / sizes.heads,
                                            .rope = runtime::RopeSpec{.theta = 500000}};
  return {.family = "llama",
          .vocabulary = sizes.vocabulary,
          .width = sizes.width,
          .max_positions = 8192,
          .norm_epsilon = 1e-5f,
          .tied_head = sizes.tied_head,
          .blocks = runtime::repeated_blocks(sizes.layers, attention, {.width = sizes.mlp_width})};
}

RandomWeights::RandomWeights(TrainingBackend& backend)
    : backend_(backend), source_(Tensor::empty(DType::kF32, {kSourceValues})) {
  for (float& value : source_.values()) value = static_cast<float>(0.02 * random_.normal());
  source_ = source_.on(backend.forward().device());
}

Tensor RandomWeights::matrix(Shape shape) {
  Tensor result = Tensor::empty(DType::kF32, std::move(shape), source_.device());
  const Tensor flat = result.reshaped({result.size()});
  for (int64_t done = 0; done < flat.size();) {
    const int64_t first = 4 * random_.below(kSourceValues / 16);
    const int64_t count = std::min(kSourceValues - first, flat.size() - done);
    source_.slice_rows(first, count).copy_to(flat.slice_rows(done, count));
    done += count;
  }
  return result;
}

runtime::ModelData RandomWeights::model(const runtime::ModelSpec& spec,
                                        const std::optional<Scheme>& scheme, DType float_type) {
  constexpr float kLargestActivation = 8;
  runtime::ModelData model = {
      {.spec = spec, .scheme = scheme ? scheme->name : "", .kv_types = {DType::kF16}}};
  for (const runtime::LayerSpec& layer : runtime::layers_of(spec)) {
    if (layer.kind == runtime::LayerKind::kNorm) {
      model.parameters[layer.weight_name] =
          Tensor::from<float>(std::vector<float>(spec.width, 1), layer.shape);
    } else if (!scheme) {
      model.parameters[layer.weight_name] = matrix(layer.shape).to(float_type);
    } else {
      const LayerScheme& grids =
          layer.kind == runtime::LayerKind::kLinear ? scheme->linear : scheme->head;
      model.parameters[layer.weight_name] = backend_.pack(matrix(layer.shape), grids.weights);
      if (layer.multiplies() && grids.inputs)
        model.activations[layer.name].inputs = calibrated(grids.inputs, kLargestActivation);
    }
  }
  return model;
}

std::optional<QuantSpec> calibrated(const std::optional<QuantSpec>& inputs, float magnitude) {
  return inputs && inputs->is_calibrated() ? inputs->fitted_to(magnitude) : inputs;
}

}  // namespace ingot::gpu
