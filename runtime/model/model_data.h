#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/quant/weight.h"
#include "runtime/model/spec.h"
#include "runtime/sampler.h"

namespace ingot::runtime {

// What a model's authors say about generating with it.
struct GenerationDefaults {
  std::vector<int32_t> stop_tokens;
  std::optional<int32_t> start_token;
  Sampling sampling;
};

// Everything about a model but its parameters.
struct ModelInfo {
  ModelSpec spec;
  GenerationDefaults generation;
  std::string tokenizer_json;  // Empty if the model has none, and works on token ids.
  std::string scheme;          // The preset that it was made with. Empty for a float model.
  DType kv_type = DType::kF32;
};

// A model as plain values: what loaders, quantizers and writers hand to each other. Copies share
// the parameters' memory.
struct ModelData {
  ModelInfo info;
  std::map<std::string, Weight> parameters;
  // By layer name, for exactly those layers that multiply by a packed weight.
  std::map<std::string, QuantSpec> input_grids;

  // Fails, naming the tensor, unless the parameters are exactly those that the spec calls for.
  void check() const;
  bool is_quantized() const { return !input_grids.empty(); }
  // Of the parameters, as they are stored.
  int64_t byte_size() const;
  // The same model, with its float matrices converted.
  ModelData with_float_type(DType type) const;
};

}  // namespace ingot::runtime
