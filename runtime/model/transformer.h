#pragma once

// The forward pass of inference. qat::LanguageModel walks the same spec for training.

#include <cstdint>
#include <span>
#include <vector>

#include "core/backend.h"
#include "runtime/model/model_data.h"

namespace ingot::runtime {

// The keys and values of one sequence. Memory is taken as positions are filled.
class KvCache {
 public:
  KvCache(const ModelSpec& spec, DType type, int64_t capacity);

  int64_t length() const { return length_; }
  int64_t capacity() const { return layers_.front().capacity(); }
  void clear() { length_ = 0; }

 private:
  friend class Transformer;
  std::vector<KvLayer> layers_;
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

// Immutable, so any number of threads may use one, each with its own caches and workspace.
class Transformer {
 public:
  explicit Transformer(const ModelData& model);

  // Fails if a token is outside the vocabulary, or if the cache lacks room for them all.
  void check(const Continuation& continuation) const;

  // Runs the tokens of several sequences in one pass over the weights, and extends their caches;
  // after a failure none has grown. Returns the normalized final state of each token, in order, as
  // a view of the workspace.
  Tensor states(Backend& backend, std::span<const Continuation> batch, Workspace& workspace) const;

  // `logits` is [states.rows(), vocabulary].
  void logits(Backend& backend, const Tensor& states, Tensor& logits) const;

 private:
  struct Block {
    NormWeights attention_norm, mlp_norm;
    LinearWeights query, key, value, attention_output, gate, up, down;
  };
  struct Activations;

  Activations carve(int64_t rows, Workspace& workspace) const;
  void run_block(Backend& backend, const Block& block, const Tensor& rotations,
                 std::span<const SequenceRows> sequences, Activations& a) const;

  ModelSpec spec_;
  Weight embedding_;
  Weight positions_;
  std::vector<Block> blocks_;
  NormWeights final_norm_;
  LinearWeights head_;
};

// One layer of a model that passes ModelData::check, as the kernels take it.
LinearWeights linear_weights(const ModelData& model, const std::string& name);

}  // namespace ingot::runtime
