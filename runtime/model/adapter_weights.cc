#include "runtime/model/adapter_weights.h"

#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "core/quant/quantizer.h"
#include "runtime/model/adapter.h"

namespace ingot::runtime {
namespace {

LinearWeights checked(const Tensor& matrix, const Shape& shape, const std::string& layer) {
  require(matrix && matrix.dtype() == DType::kF32 && matrix.shape() == shape,
          "the adapter's matrices for {} do not fit this model, where one is f32 {}", layer,
          to_string(shape));
  if (!std::isfinite(largest_magnitude(matrix.values())))
    fail(ErrorCode::kNumeric, "the adapter holds a NaN or an infinity for {}", layer);
  return {.weight = matrix, .fixed_order = true};
}

}  // namespace

AdapterWeights::AdapterWeights(const AdapterData& adapter, const Graph& graph) {
  for (const auto& [name, pair] : adapter.layers) {
    const auto layer = std::ranges::find(graph.layers, name, &LayerSpec::name);
    require(layer != graph.layers.end() &&
                (layer->kind == LayerKind::kLinear || layer->kind == LayerKind::kGate),
            "the adapter changes {:.200}, which is no linear layer of this model's blocks", name);
    const int64_t rank = std::max<int64_t>(pair.down.rows(), 1);
    pairs.emplace(layer - graph.layers.begin(),
                  Pair{checked(pair.down, {rank, layer->shape[1]}, name),
                       checked(pair.up, {layer->shape[0], rank}, name)});
  }
}

AdapterWeights AdapterWeights::mirrored(Device* device) const {
  AdapterWeights moved = *this;
  for (auto& [layer, pair] : moved.pairs)
    pair = {pair.down.mirrored(device), pair.up.mirrored(device)};
  return moved;
}

}  // namespace ingot::runtime
