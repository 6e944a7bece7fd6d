#pragma once

// The forward pass of inference. qat::LanguageModel walks the same spec for training.

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "core/backend.h"
#include "core/rotary_table.h"
#include "runtime/model/kv_cache.h"
#include "runtime/model/model_data.h"
#include "runtime/model/share.h"

namespace ingot::runtime {

// Tokens that continue the sequence in `cache`.
struct Continuation {
  KvCache* cache;
  std::span<const int32_t> tokens;
};

// Activations, kept between passes, so that one of the same size as the last allocates nothing.
class Workspace {
  friend class Transformer;
  struct Activations {
    Tensor residual, branch, queries, keys, values, attended, inner, factor, raw_keys;
    Tensor rotations;  // On the host.
  };

  Tensor storage_;
  std::array<int64_t, 7> sizes_ = {};  // What activations_ were cut for.
  Activations activations_;
  Activations last_rows_;
  std::vector<int32_t> tokens_;
  std::vector<int32_t> positions_;
  std::vector<SequenceRows> sequences_;
};

// The places where linear layers read their input: four in each block, and the head.
enum class Stage : uint8_t { kAttentionInput, kAttentionOutput, kMlpInput, kMlpOutput, kHead };

// Running it changes nothing, so any number of threads may use one, each with its own caches and
// workspace.
class Transformer {
 public:
  explicit Transformer(const ModelData& model);
  // Runs only a share, whose narrow() has made `model`, and is then for one thread. Its caches are
  // for share->info(). Without the head, its states mean nothing and it writes no logits.
  Transformer(const ModelData& model, std::shared_ptr<Share> share);
  // The same model, with sums of floats that do not vary with the threads or the other rows.
  Transformer in_fixed_order() const { return with_flag(&LinearWeights::fixed_order); }
  // The same model, faster and less exact on processors that multiply bf16.
  Transformer with_rounded_inputs() const { return with_flag(&LinearWeights::may_round_inputs); }
  // The same model, with its weights in that memory. A back end would otherwise copy them to its
  // device on every pass.
  Transformer on(Device* device) const;

  bool has_head() const { return !share_ || share_->has_head(); }
  // Share::announce, if there is a share.
  void announce(std::span<int32_t> tokens) const {
    if (share_) share_->announce(tokens);
  }

  // Fails if a token is outside the vocabulary, or if a context that holds `held` lacks room.
  void check(std::span<const int32_t> tokens, int64_t held, int64_t capacity) const;

  // Runs the tokens of several sequences in one pass over the weights, and extends their caches;
  // after a failure none has grown. Returns the normalized final state of each token, in order, or
  // of the `last` few, for which the last block then does less. The result lives in the workspace.
  const Tensor& states(Backend& backend, std::span<const Continuation> batch, Workspace& workspace,
                       std::optional<int64_t> last = std::nullopt) const;

  // How large a pass of that many tokens makes a workspace.
  int64_t workspace_floats(int64_t rows) const;

  // `logits` is [states.rows(), vocabulary].
  void logits(Backend& backend, const Tensor& states, Tensor& logits) const;

  // For calibration, which takes whole sequences of `lengths`, one after another, through the model
  // a stage at a time. The first gives their residual stream before the first block. The second
  // gives the input of a stage's layers, which may view the workspace, from the stream before that
  // half of the block.
  Tensor embed(Backend& backend, std::span<const int32_t> tokens,
               std::span<const int64_t> lengths) const;
  Tensor stage_input(Backend& backend, int64_t block, Stage stage, const Tensor& residual,
                     std::span<const int64_t> lengths, Workspace& workspace) const;
  // Takes one block anew from `model`, in which it has changed, and puts it in that memory.
  void reread_block(const ModelData& model, int64_t block, Device* device);

 private:
  struct Block {
    AttentionShape attention;
    NormWeights attention_norm, query_norm, key_norm, mlp_norm;
    LinearWeights query, key, value, attention_output, gate, up, down;

    std::array<LinearWeights*, 7> linear_layers() {
      return {&query, &key, &value, &attention_output, &gate, &up, &down};
    }
    void move_to(Device* device);
  };
  using Activations = Workspace::Activations;

  // A copy in which every linear layer has this flag set.
  Transformer with_flag(bool LinearWeights::* flag) const;

  Activations& carve(Backend& backend, int64_t rows, Workspace& workspace) const;
  void embed(Backend& backend, std::span<const int32_t> tokens, std::span<const int32_t> positions,
             Activations& a) const;
  // Writes a.rotations, if the model has any.
  void find_rotations(std::span<const int32_t> positions, Activations& a) const;
  // Each reads the stream in a.residual: the first into a.attended, the second into a.inner and
  // a.factor, which are the activation's inputs.
  void attend(Backend& backend, const Block& block, const Tensor& rotations,
              std::span<const SequenceRows> sequences, Activations& a) const;
  void widen(Backend& backend, const Block& block, Activations& a) const;
  // widen(), and then all that comes before the down projection. Returns its whole input.
  Tensor down_input(Backend& backend, const Block& block, Activations& a) const;
  // All of a block that follows attend().
  void finish_block(Backend& backend, const Block& block, Activations& a) const;

  Tensor whole_input(const LinearWeights& layer, const Tensor& own) const {
    return share_ ? share_->whole_input(layer, own) : own;
  }
  int64_t first_block() const { return share_ ? share_->first_block() : 0; }
  // `index` counts in the whole model.
  Block read_block(const ModelData& model, int64_t index) const;

  std::shared_ptr<Share> share_;  // Null for the whole model.
  ModelSpec spec_;                // Of the share.
  RotaryTable rotary_;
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
