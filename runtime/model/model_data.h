#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/quant/weight.h"
#include "core/sampling.h"
#include "runtime/model/graph.h"

namespace ingot::runtime {

// What a model's authors say about generating with it.
struct GenerationDefaults {
  std::vector<int32_t> stop_tokens;
  std::optional<int32_t> start_token;
  Sampling sampling;
  // The other fields of generation_config.json that change the tokens, such as "suppress_tokens",
  // as a JSON object for TokenRules. Empty if there are none.
  std::string rules_json;
};

// Everything about a model but its parameters.
struct ModelInfo {
  ModelSpec spec;
  GenerationDefaults generation;
  std::string tokenizer_json;  // Empty if the model has none, and works on token ids.
  Tensor tokenizer_tables;     // Tokenizer::tables(), if they are at hand.
  // Without them a file is a few megabytes smaller, and opens more slowly.
  bool stores_tokenizer_tables = true;
  // The spellings of the tokens that have a role, by transformers' name for it, such as
  // "eos_token". A chat template reads them as variables.
  std::map<std::string, std::string> special_tokens;
  std::string chat_template;  // The Jinja source that lays out its chats, if it has one.
  // Its other templates, by name. As in transformers, "tool_use" lays out a chat that has tools.
  std::map<std::string, std::string> named_chat_templates;
  // The preset that it was made with. Empty for a float model; in any other, layers that stay in
  // float are summed in a fixed order too.
  std::string scheme;
  std::string recipe;  // The whole recipe, in protobuf's text format. `qat --start` trains by it.
  std::vector<DType> kv_types = {DType::kF32};  // One for each block, or one for all.

  // What it was made from, and how: a JSON object with the keys of docs/format.md, or empty.
  std::string origin_json;

  DType kv_type(int64_t block) const { return kv_types.at(kv_types.size() == 1 ? 0 : block); }
};

// The grids that a linear layer rounds its activations to.
struct ActivationGrids {
  std::optional<QuantSpec> inputs;
  std::optional<QuantSpec> outputs;
};

// A model as plain values: what loaders, quantizers and writers hand to each other. Copies share
// the parameters' memory.
struct ModelData {
  ModelInfo info;
  // Those of layers_of(info.spec), and NAME.input_scales for a linear layer that was smoothed.
  std::map<std::string, Weight> parameters;
  std::map<std::string, ActivationGrids> activations;  // By layer name, for those that have any.

  // For a model whose file was opened unverified: checks that file's tensors against their
  // checksums.
  std::function<void()> unverified_source;

  // Runs that check, if there is one. Whatever is about to read every parameter calls it.
  void verify() const {
    if (unverified_source) unverified_source();
  }
  // Fails, naming the tensor, unless the parameters are exactly those that the spec calls for.
  void check() const;
  bool is_quantized() const;
  // The share of the parameters that are packed.
  double quantized_share() const;
  // Of the parameters, as they are stored.
  int64_t byte_size() const;
  // Tensor::release_pages() on those that are in float.
  void release_pages() const;
  // The same model, with its float matrices converted.
  ModelData with_float_type(DType type) const;
};

// Puts the model's scalars into the nodes that multiply by them.
Graph with_scalars(Graph graph, const ModelData& model);

}  // namespace ingot::runtime
