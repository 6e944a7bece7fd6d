#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <utility>

#include "core/backend.h"
#include "runtime/model/model_data.h"

namespace ingot::runtime {

// The quantized layers of a network that is no language model. Your code says how they connect.
// It is immutable, and copies share its weights.
class Network {
 public:
  // Takes the parameters and the activations' grids.
  explicit Network(ModelData layers) : layers_(std::move(layers)) {}

  // Maps a file that save() wrote.
  static Network open(const std::filesystem::path& path);
  // Atomic.
  void save(const std::filesystem::path& path) const;

  // Each takes the name that the layer had in training, and returns a new tensor on the host.
  Tensor linear(Backend& backend, const std::string& name, const Tensor& input) const;
  Tensor embed(Backend& backend, const std::string& name, std::span<const int32_t> ids) const;

  // By its whole name, such as "norm.weight".
  const Weight& parameter(const std::string& name) const;

 private:
  ModelData layers_;
};

}  // namespace ingot::runtime
