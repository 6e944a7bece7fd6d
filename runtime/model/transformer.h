#pragma once

// Runs a model's graph for inference. qat::LanguageModel runs the same graph on a tape.

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <variant>
#include <vector>

#include "core/backend.h"
#include "runtime/model/kv_cache.h"
#include "runtime/model/model_data.h"
#include "runtime/model/program.h"
#include "runtime/model/shard.h"

namespace ingot::runtime {

struct AdapterData;

// Tokens that continue the sequence in `cache`.
struct Continuation {
  KvCache* cache;
  std::span<const int32_t> tokens;
};

// [tokens, width] for each of Graph::stream_widths, and so first the residual stream.
using Streams = std::vector<Tensor>;

// Activations, kept between passes, so that one of the same size as the last allocates nothing.
class Workspace {
  friend class Transformer;

  Tensor storage_;
  // What the views were cut for.
  std::shared_ptr<const Program> program_;
  int64_t rows_ = 0;
  std::vector<Tensor> views_;       // Of the storage, one for each of Program::views.
  std::vector<Tensor> last_views_;  // Of their last rows alone.
  std::vector<Tensor> rotations_;   // For each rope, [rows, rotated values], on the host.
  std::vector<int32_t> tokens_;
  std::vector<int32_t> positions_;
  std::vector<int32_t> lengths_;  // Of each token's whole sequence.
  std::vector<SequenceRows> sequences_;
  // Only where sequences are whole.
  std::vector<int32_t> types_;
  std::vector<int64_t> text_lengths_;
  // The runs of rows that have an adapter, and room for its two products.
  struct AdaptedRows {
    const AdapterWeights* adapter;
    int64_t first;
    int64_t end;
  };
  std::vector<AdaptedRows> adapted_;
  std::array<Tensor, 2> adapter_products_;
};

// Running it changes nothing, so any number of threads may use one, each with its own caches and
// workspace.
class Transformer {
 public:
  explicit Transformer(const ModelData& model);
  // Runs only a shard, whose narrow() has made `model`, and is then for one thread. Without the
  // head, its states mean nothing and it writes no logits.
  Transformer(const ModelData& model, std::shared_ptr<Shard> shard);
  // The same model, with sums of floats that do not vary with the threads or the other rows.
  Transformer in_fixed_order() const { return with_flag(&LinearWeights::fixed_order); }
  // The same model, faster and less exact on processors that multiply bf16.
  Transformer with_rounded_inputs() const { return with_flag(&LinearWeights::may_round_inputs); }
  // The same model, with its weights in that memory. A back end would otherwise copy them to its
  // device on every pass.
  Transformer on(Device* device) const;
  // The same model, whose caches carry this adapter. states() follows each cache's own, so
  // sequences with different adapters can share a pass.
  Transformer with_adapter(const AdapterData& adapter) const;

  const Graph& graph() const { return program_->graph; }
  bool has_head() const { return graph().segments.back().kind == Segment::Kind::kHead; }
  // Shard::announce, if there is a shard.
  void announce(std::span<int32_t> tokens) const {
    if (shard_) shard_->announce(tokens);
  }

  // An empty one for that many tokens. It has the model's own types, unless one is given for all.
  KvCache make_cache(int64_t capacity, std::optional<DType> type = std::nullopt) const;
  // Fails if a token is outside the vocabulary, or if a context that holds `held` lacks room.
  void check(std::span<const int32_t> tokens, int64_t held, int64_t capacity) const;

  // Runs the tokens of several sequences in one pass over the weights, and extends their caches;
  // after a failure none has grown, and a recurrent one may have gone back. Returns the head's
  // input for each token, in order, or for the `last` few, for which the last block then does less.
  // The result lives in the workspace.
  const Tensor& states(Backend& backend, std::span<const Continuation> batch, Workspace& workspace,
                       std::optional<int64_t> last = std::nullopt) const;
  // `logits` is [states.rows(), vocabulary].
  void logits(Backend& backend, const Tensor& states, Tensor& logits) const;

  // These two are an encoder's, and their results live in the workspace. The first runs whole texts
  // of `lengths`, one after another, and returns each token's state after the last block.
  const Tensor& encode(Backend& backend, std::span<const int32_t> tokens,
                       std::span<const int32_t> types, std::span<const int64_t> lengths,
                       Workspace& workspace) const;
  // The dense layers' outputs, for pooled `rows` that lie outside the workspace.
  const Tensor& run_head(Backend& backend, const Tensor& rows, Workspace& workspace) const;

  // How large a pass of that many tokens makes a workspace.
  int64_t workspace_floats(int64_t rows) const;

  // The rest is for calibration, which takes whole sequences of `lengths`, one after another,
  // through the model, and stops at each of graph().linear_groups().

  // Their streams before the first block. Those that a block makes hold anything until then.
  // `types` has one for each token, or is empty if all are 0.
  Streams embed(Backend& backend, std::span<const int32_t> tokens, std::span<const int64_t> lengths,
                Workspace& workspace, std::span<const int32_t> types = {}) const;
  // What the group's layers read, from the streams before their segment. It lives in the workspace,
  // or is the residual stream.
  Tensor input_of(Backend& backend, const LinearGroup& group, const Streams& streams,
                  std::span<const int64_t> lengths, Workspace& workspace) const;
  // After input_of() for a branch's last group: runs the rest, which changes that call's streams.
  void finish_branch(Backend& backend, const LinearGroup& group, Workspace& workspace) const;

 private:
  class Pass;
  // An embedding's table is the weight of a LinearWeights, and a bias of scores that of a
  // RecurrentWeights.
  using Layer = std::variant<NormWeights, LinearWeights, RecurrentWeights>;

  // A copy in which every linear layer has this flag set.
  Transformer with_flag(bool LinearWeights::* flag) const;
  // What a cache holds for one of the stateful nodes.
  KvCache::Layout layout_of(const Segment& segment, int node, std::optional<DType> type) const;
  // The operations of states(), once the caches have begun their pass.
  void run_segments(Pass& pass, std::span<const Continuation> batch, Workspace& workspace,
                    int64_t wanted) const;
  // Cuts the workspace's views for that many tokens, unless it has them already.
  void allocate(Backend& backend, int64_t rows, Workspace& workspace) const;
  // Sets the workspace's positions and lengths for whole sequences, and gives each token type 0.
  void lay_out(std::span<const int64_t> lengths, Workspace& workspace) const;
  // Those two, with `streams` in place of the workspace's own.
  void allocate_around(Backend& backend, const Streams& streams, std::span<const int64_t> lengths,
                       Workspace& workspace) const;

  std::shared_ptr<Shard> shard_;  // Null for the whole model.
  std::shared_ptr<const Program> program_;
  std::vector<Layer> layers_;  // For each of the graph's. Those of other shards are empty.
  std::vector<NormWeights> bare_norms_;  // Likewise.
  std::shared_ptr<const AdapterWeights> adapter_;
  int64_t vocabulary_;
  int64_t max_positions_;
  int32_t first_position_ = 0;  // As in EncoderSpec.
  KvCache::Rules cache_rules_;
  std::vector<DType> kv_types_;  // For each block of the whole model.
};

// One layer of a model that passes ModelData::check, as the kernels take it.
LinearWeights linear_weights(const ModelData& model, const std::string& name);

}  // namespace ingot::runtime
