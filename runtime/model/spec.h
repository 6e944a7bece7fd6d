#pragma once

// The one transformer, as data. Every model family is a value of ModelSpec.

#include <cstdint>
#include <string>
#include <vector>

#include "core/backend.h"

namespace ingot::runtime {

enum class Positions : uint8_t { kRotary, kLearned };

struct ModelSpec {
  std::string family;  // For people only: no code branches on it.
  int64_t vocabulary = 0;
  int64_t width = 0;
  int64_t mlp_width = 0;
  int64_t layers = 0;
  int64_t heads = 0;
  int64_t kv_heads = 0;
  int64_t head_size = 0;
  int64_t max_positions = 0;
  Positions positions = Positions::kRotary;
  float rope_theta = 10000;
  RopeScaling rope_scaling;
  // AttentionShape::window for each block. Empty if none has one.
  std::vector<int64_t> windows;
  NormKind norm = NormKind::kRms;  // A layer norm has a bias.
  float norm_epsilon = 0;
  Activation activation = Activation::kSilu;
  bool gated_mlp = true;
  bool query_key_norm = false;  // Normalizes each head of both, before RoPE.
  bool qkv_bias = false;
  bool attention_output_bias = false;
  bool mlp_bias = false;
  bool tied_head = false;
  // SpinQuant: the input of each down projection first goes through hadamard_rows().
  bool mlp_hadamard = false;

  bool operator==(const ModelSpec&) const = default;
  AttentionShape attention(int64_t block) const {
    return {heads, kv_heads, head_size, windows.empty() ? 0 : windows.at(block)};
  }
  // Fails on a value that no model can have, and names it.
  void check() const;
};

// Layers are named as in Hugging Face's Llama, whatever the family. Their parameters are
// NAME.weight and NAME.bias.
inline const std::string kEmbeddingName = "model.embed_tokens";
inline const std::string kPositionsName = "model.embed_positions";
inline const std::string kFinalNormName = "model.norm";
inline const std::string kHeadName = "lm_head";

struct BlockNames {
  explicit BlockNames(int64_t index);
  std::string attention_norm, query, key, value, query_norm, key_norm, attention_output;
  std::string mlp_norm, gate, up, down;
};

enum class LayerKind : uint8_t { kEmbedding, kPositions, kNorm, kLinear, kHead };

struct LayerSpec {
  std::string name;
  LayerKind kind;
  Shape shape;  // Of the weight. A bias has one value for each of its rows.
  bool has_bias;
  std::string weight_name;  // The embedding's, for a tied head.

  bool multiplies() const { return kind == LayerKind::kLinear || kind == LayerKind::kHead; }
};

// In the order in which they run.
std::vector<LayerSpec> layers_of(const ModelSpec& spec);

}  // namespace ingot::runtime
