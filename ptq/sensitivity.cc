#include "ptq/sensitivity.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "ptq/watching_backend.h"
#include "runtime/session.h"

namespace ingot::ptq {

std::vector<LayerSensitivity> measure_sensitivity(const runtime::Model& original,
                                                  const runtime::ModelData& quantized,
                                                  std::span<const int32_t> tokens, int64_t context,
                                                  const std::shared_ptr<TrainingBackend>& backend) {
  const std::shared_ptr<Backend> forward = forward_of(backend);
  struct Tally {
    Observer inputs;
    double changes = 0;
    double outputs = 0;
  };
  std::map<std::string, Tally> tallies;
  const auto compare = [&](const LinearWeights& layer, const Tensor& input, const Tensor& output) {
    Tally& tally = tallies.try_emplace(layer.name, Observer(input.columns(), false)).first->second;
    tally.inputs.observe(input, *backend);
    const LinearWeights twin = runtime::linear_weights(quantized, layer.name);
    Tensor change = Tensor::empty(DType::kF32, output.shape(), forward->device());
    forward->linear(input, {{{&twin, &change}}});
    backend->subtract(change, output, change);
    const std::vector<double> squares = backend->sums_of_squares({{change, output}});
    tally.changes += squares[0];
    tally.outputs += squares[1];
  };
  runtime::Session session(original,
                           {std::make_shared<WatchingBackend>(forward, compare), context});
  for (int64_t first = 0; first < std::ssize(tokens); first += context) {
    session.reset();
    session.feed_all(tokens.subspan(first, std::min(context, std::ssize(tokens) - first)));
  }

  std::vector<LayerSensitivity> layers;
  for (const runtime::LayerSpec& layer : runtime::layers_of(original.spec())) {
    const auto found = tallies.find(layer.name);
    if (found == tallies.end() || !layer.multiplies()) continue;
    const auto& [inputs, changes, outputs] = found->second;
    layers.push_back({layer.name, changes == 0 ? 0 : std::sqrt(changes / outputs), inputs});
  }
  return layers;
}

}  // namespace ingot::ptq
