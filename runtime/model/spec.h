#pragma once

// A model's shape, as data. Every family reads its config into a ModelSpec, and graph_of() turns
// that into the operations that run.

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/backend.h"
#include "core/rotary.h"
#include "runtime/model/encoder_spec.h"

namespace ingot::runtime {

struct RopeSpec {
  float theta = 10000;
  RopeScaling scaling;  // Its growth applies to queries alone.
  int64_t partial = 0;  // If not 0, only so many values at the start of each head are rotated.

  bool operator==(const RopeSpec&) const = default;
  int64_t rotated(int64_t head_size) const { return partial != 0 ? partial : head_size; }
};

// What attention's output is multiplied by the sigmoid of, before its projection.
enum class AttentionGate : uint8_t {
  kNone,
  kByHead,     // One value for each head, from a matrix of its own.
  kByElement,  // From the query's projection, in which each head is followed by its gates.
};

struct AttentionSpec {
  int64_t heads = 0;
  int64_t kv_heads = 0;
  int64_t head_size = 0;
  int64_t window = 0;  // As in AttentionShape.
  std::optional<RopeSpec> rope;
  std::optional<float> score_scale;  // Multiplies the scores, in place of 1 / sqrt(head_size).
  bool query_key_norm = false;       // Normalizes each head of both, before RoPE.
  bool qkv_bias = false;
  bool output_bias = false;
  AttentionGate gate = AttentionGate::kNone;
  bool value_norm = false;  // Of each head, with no gain.
  // It makes no keys or values, and attends to those of this earlier block.
  std::optional<int64_t> shared_block;

  bool operator==(const AttentionSpec&) const = default;
  AttentionShape shape() const { return {heads, kv_heads, head_size, window}; }
};

// LFM's gated short convolution: output(C * convolution(B * x)), where [B, C, x] = input(stream).
struct ConvolutionSpec {
  int64_t taps = 0;
  bool bias = false;  // Of all three layers.

  bool operator==(const ConvolutionSpec&) const = default;
};

// Qwen's gated delta net. Queries, keys and values go through a convolution and SiLU, and then the
// delta rule. Each head of its result is normalized, and multiplied by the SiLU of a gate.
struct DeltaNetSpec {
  DeltaShape shape;
  int64_t taps = 0;

  bool operator==(const DeltaNetSpec&) const = default;
};

struct MlpSpec {
  int64_t width = 0;
  Activation activation = Activation::kSilu;
  bool gated = true;  // activation(gate) * up, and not activation(up).
  bool bias = false;
  bool hadamard = false;  // SpinQuant: the down projection's input goes through hadamard_rows().

  bool operator==(const MlpSpec&) const = default;
};

// Gemma 4's per-layer embeddings: output(activation(gate(stream)) * input), with no norm before it.
// A token's inputs for all such branches are made at the start, from a table and its embedding.
struct LayerInputSpec {
  int64_t width = 0;  // Of the input, and the same in all blocks.
  Activation activation = Activation::kGeluTanh;

  bool operator==(const LayerInputSpec&) const = default;
};

// stream += factor * mixer(norm(stream))
struct BranchSpec {
  using Mixer = std::variant<AttentionSpec, MlpSpec, ConvolutionSpec, DeltaNetSpec, LayerInputSpec>;

  Mixer mixer;
  float factor = 1;
  bool output_norm = false;    // The mixer's output goes through a norm of its own.
  bool scales_stream = false;  // Last of all, the whole stream is multiplied by a stored scalar.

  bool operator==(const BranchSpec&) const = default;
};

// Its branches run in order. One mixes the tokens, by attention, a convolution or a delta net, and
// there may be one MLP and one layer input.
using BlockSpec = std::vector<BranchSpec>;

struct ModelSpec {
  std::string family;  // The model_type of its config.json. It does not affect what is computed.
  int64_t vocabulary = 0;
  int64_t width = 0;  // Of the residual stream.
  int64_t max_positions = 0;
  bool learned_positions = false;  // A table of them is added to the embeddings.
  NormKind norm = NormKind::kRms;  // A layer norm has a bias.
  float norm_epsilon = 0;
  bool tied_head = false;
  float embedding_factor = 1;
  float logit_divisor = 1;
  float logit_cap = 0;  // If not 0, the limit of Backend::soft_cap.
  std::vector<BlockSpec> blocks;
  std::optional<EncoderSpec> encoder;  // It takes the place of the head that gives logits.

  bool operator==(const ModelSpec&) const = default;
  int64_t layers() const { return std::ssize(blocks); }
  // The first that has RoPE and sees all positions, or else the first with RoPE, or the first.
  const AttentionSpec& main_attention() const;
  std::optional<RopeSpec> main_rope() const { return main_attention().rope; }
  // Null if that block mixes its tokens otherwise.
  const AttentionSpec* attention_of(int64_t block) const;
  // Whether a later block attends to this one's keys and values.
  bool is_shared(int64_t block) const;
  // Whether any block carries a state from token to token.
  bool is_recurrent() const { return std::ssize(mixers<AttentionSpec>()) < layers(); }
  Task task() const { return encoder ? encoder->task : Task::kGenerate; }
  // Fails on a value that no model can have, and names it.
  void check() const;
  // Fails unless that is its task, and names the verb that is right for it.
  void check_task(Task wanted) const;

  // The mixers of one kind, in order. Some block has attention, but not every one need.
  template <class Mixer>
  std::vector<Mixer*> mixers() {
    return mixers_in<Mixer, Mixer>(blocks);
  }
  template <class Mixer>
  std::vector<const Mixer*> mixers() const {
    return mixers_in<Mixer, const Mixer>(blocks);
  }

 private:
  template <class Mixer, class Found>
  static std::vector<Found*> mixers_in(auto& blocks) {
    std::vector<Found*> found;
    for (auto& block : blocks) {
      for (auto& branch : block) {
        if (Found* mixer = std::get_if<Mixer>(&branch.mixer)) found.push_back(mixer);
      }
    }
    return found;
  }
};

// That many blocks of attention and then an MLP. Fails if it is no number of layers.
std::vector<BlockSpec> repeated_blocks(int64_t layers, const AttentionSpec& attention,
                                       const MlpSpec& mlp);

// The part of ModelSpec::check() that is about its `encoder`.
void check_encoder(const ModelSpec& spec, const EncoderSpec& encoder);

// Layers are named as in Hugging Face's Llama, whatever the family. Their parameters are
// NAME.weight and NAME.bias.
extern const std::string kEmbeddingName;
extern const std::string kPositionsName;
extern const std::string kFinalNormName;
extern const std::string kHeadName;
// These three make the layers' inputs.
extern const std::string kLayerTableName;
inline constexpr const char* kLayerProjectionName = "model.per_layer_model_projection";
inline constexpr const char* kLayerNormName = "model.per_layer_projection_norm";

// These are an encoder's.
inline constexpr const char* kTypesName = "model.embed_types";
inline constexpr const char* kEmbeddingNormName = "model.embed_norm";
inline constexpr const char* kDistanceBiasName = "model.distance_bias";
inline constexpr const char* kPoolerName = "head.pooler";
inline constexpr const char* kClassifierName = "head.classifier";
// Of EncoderSpec::dense[index]. Any norm of it has "_norm" after that.
std::string dense_name(const EncoderSpec& encoder, size_t index);

// Whether it names a table of tokens, which has no inputs to round.
inline bool is_looked_up(const std::string& layer) {
  return layer == kEmbeddingName || layer == kLayerTableName;
}

struct BlockNames {
  explicit BlockNames(int64_t index);
  std::string attention_norm;  // Also before a convolution or a delta net.
  std::string query, key, value, query_norm, key_norm, attention_gate, attention_output;
  std::string mlp_norm, gate, up, down;
  std::string convolution_input, convolution, convolution_output;
  std::string delta_input, delta_gate, delta_strength, delta_step, delta_convolution, delta_decay;
  std::string delta_norm, delta_output;
  std::string attention_output_norm, mlp_output_norm, convolution_output_norm, delta_output_norm;
  std::string input_gate, input_output, input_output_norm, scalar;
};

}  // namespace ingot::runtime
