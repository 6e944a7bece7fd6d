#pragma once

// The forward pass of inference. qat::LanguageModel walks the same spec for training.

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "core/backend.h"
#include "runtime/model/model_data.h"

namespace ingot::runtime {

// The keys and values of one sequence. Memory is taken as positions are filled, on the device of
// the first back end that runs it.
class KvCache {
 public:
  // In the model's own types, unless one is given for all blocks.
  KvCache(const ModelInfo& model, int64_t capacity, std::optional<DType> type = std::nullopt);

  int64_t length() const { return length_; }
  int64_t capacity() const { return capacity_; }
  void clear() { length_ = 0; }

 private:
  friend class Transformer;
  void reserve(int64_t length, Device* device);

  AttentionShape shape_;
  std::vector<DType> types_;
  std::vector<KvLayer> layers_;
  int64_t capacity_;
  int64_t length_ = 0;
};

// Tokens that continue the sequence in `cache`.
struct Continuation {
  KvCache* cache;
  std::span<const int32_t> tokens;
};

// Activations, kept between passes so that a pass need not allocate them.
class Workspace {
  friend class Transformer;
  Tensor storage_;
};

// The places where linear layers read their input: four in each block, and the head.
enum class Stage : uint8_t { kAttentionInput, kAttentionOutput, kMlpInput, kMlpOutput, kHead };

// Immutable, so any number of threads may use one, each with its own caches and workspace.
class Transformer {
 public:
  explicit Transformer(const ModelData& model);
  // The same model, with its weights in that memory. A back end would otherwise copy them to its
  // device on every pass.
  Transformer on(Device* device) const;

  // Fails if a token is outside the vocabulary, or if the cache lacks room for them all.
  void check(const Continuation& continuation) const;

  // Runs the tokens of several sequences in one pass over the weights, and extends their caches;
  // after a failure none has grown. Returns the normalized final state of each token, in order, as
  // a view of the workspace.
  Tensor states(Backend& backend, std::span<const Continuation> batch, Workspace& workspace) const;

  // `logits` is [states.rows(), vocabulary].
  void logits(Backend& backend, const Tensor& states, Tensor& logits) const;

  // For calibration, which takes whole sequences through the model a stage at a time. The first
  // gives a sequence's residual stream before the first block. The second gives the input of a
  // stage's layers, as a view of the workspace, from the stream before that half of the block.
  Tensor embed(Backend& backend, std::span<const int32_t> tokens) const;
  Tensor stage_input(Backend& backend, int64_t block, Stage stage, const Tensor& residual,
                     Workspace& workspace) const;

 private:
  struct Block {
    AttentionShape attention;
    NormWeights attention_norm, query_norm, key_norm, mlp_norm;
    LinearWeights query, key, value, attention_output, gate, up, down;
  };
  struct Activations;

  Activations carve(Backend& backend, int64_t rows, Workspace& workspace) const;
  void embed(Backend& backend, std::span<const int32_t> tokens, std::span<const int32_t> positions,
             Activations& a) const;
  Tensor rotations(Backend& backend, std::span<const int32_t> positions) const;
  // Each reads the stream in a.residual: the first into a.attended, the second into a.inner and
  // a.factor, which are the activation's inputs.
  void attend(Backend& backend, const Block& block, const Tensor& rotations,
              std::span<const SequenceRows> sequences, Activations& a) const;
  void widen(Backend& backend, const Block& block, Activations& a) const;

  ModelSpec spec_;
  std::vector<DType> kv_types_;
  Weight embedding_;
  Weight positions_;
  std::vector<Block> blocks_;
  NormWeights final_norm_;
  LinearWeights head_;
};

// One layer of a model that passes ModelData::check, as the kernels take it.
LinearWeights linear_weights(const ModelData& model, const std::string& name);

}  // namespace ingot::runtime
