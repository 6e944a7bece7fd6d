#include "runtime/network.h"

#include <utility>

#include "core/error.h"
#include "core/io/container.h"
#include "runtime/model/model_file.h"
#include "runtime/model/transformer.h"

namespace ingot::runtime {
namespace {

constexpr std::string_view kKind = "network";

}  // namespace

Network Network::open(const std::filesystem::path& path) {
  Container container = read_container(path, kKind, /*verify=*/false);
  return reading_json(path.string(),
                      [&] { return Network(layers_from_container(std::move(container))); });
}

void Network::save(const std::filesystem::path& path) const {
  write_container(path, kKind, layers_to_container(layers_));
}

const Weight& Network::parameter(const std::string& name) const {
  const auto found = layers_.parameters.find(name);
  if (found == layers_.parameters.end()) fail(ErrorCode::kNotFound, "the network has no {}", name);
  return found->second;
}

Tensor Network::linear(Backend& backend, const std::string& name, const Tensor& input) const {
  const Weight& weight = parameter(name + ".weight");
  require(input.shape() == Shape{input.rows(), weight.columns()} && input.rows() > 0,
          "{} takes rows of {} values, not the shape {}", name, weight.columns(),
          to_string(input.shape()));
  LinearWeights layer = linear_weights(layers_, name);
  layer.fixed_order = true;
  for (const auto& grid : {layer.inputs, layer.outputs}) {
    if (grid) check_activation_spec(*grid);
  }
  require((!layer.bias || layer.bias.size() == weight.rows()) &&
              (!layer.input_scales || layer.input_scales.size() == weight.columns()),
          "the tensors of {} do not fit each other", name);
  Tensor output = Tensor::empty(DType::kF32, {input.rows(), weight.rows()});
  backend.linear(input, {{{&layer, &output}}});
  return output;
}

Tensor Network::embed(Backend& backend, const std::string& name,
                      std::span<const int32_t> ids) const {
  const Weight& table = parameter(name + ".weight");
  for (const int32_t id : ids) require(id >= 0 && id < table.rows(), "{} has no row {}", name, id);
  Tensor output = Tensor::empty(DType::kF32, {std::ssize(ids), table.columns()});
  backend.embed(table, ids, output);
  return output;
}

}  // namespace ingot::runtime
