#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "core/autograd/modules.h"
#include "runtime/model/model_data.h"
#include "runtime/pooling.h"

namespace ingot::ptq {

// Whether TapedModel has every part of this spec.
bool has_gradients(const runtime::ModelSpec& spec);
// Fails, and names the part, if it does not.
void check_trainable(const runtime::ModelSpec& spec);

// Whether a layer or a parameter of this name is an encoder's table of tokens. That is up to most
// of its weights, and would take most of a step's time, though data has few of its rows.
bool never_trains(const runtime::ModelSpec& spec, std::string_view name);

// A float model's layers in differentiable form. It makes a tape operation of each node of the
// graph that runtime::Transformer runs, so the two make the same kernel calls.
class TapedModel final : public Module {
 public:
  // It takes an f32 copy of each parameter, except that frozen matrices stay where and as they are.
  TapedModel(const runtime::ModelData& model, bool freezes_matrices);

  // `tokens` holds whole sequences of `lengths`, one after another. Returns [tokens, vocabulary],
  // or only the `scored_rows` if there are any. `info` gives the cache's types, and must last until
  // the backward pass has run.
  Variable logits(Tape& tape, const runtime::ModelInfo& info, std::span<const int32_t> tokens,
                  const std::vector<int64_t>& lengths, std::span<const int32_t> scored_rows = {});
  // Its two halves: the stream after the last block, and the logits of any rows of that.
  Variable stream(Tape& tape, const runtime::ModelInfo& info, std::span<const int32_t> tokens,
                  const std::vector<int64_t>& lengths, std::span<const int32_t> scored_rows = {});
  Variable head(Tape& tape, const runtime::ModelInfo& info, const Variable& stream);
  // An encoder's forward pass, with the bits of Encoder::logits().
  struct Encoded {
    Variable states;  // Of each token, after the last block.
    Variable logits;
  };
  Encoded encode(Tape& tape, const runtime::ModelInfo& info, const runtime::TextBatch& texts);
  // The residual stream after one of the graph's branches, from all the streams before it.
  Variable branch(Tape& tape, const runtime::ModelInfo& info, int segment,
                  std::span<const Tensor> streams, const std::vector<int64_t>& lengths);

  // Keeps only each block's input for the backward pass, which runs the block again. The model must
  // then stay where it is until that pass has run.
  void recompute_blocks(bool recomputes) { recomputes_ = recomputes; }

  // The parameters that never train, which no visitor sees: scalars, a bias of scores, and the
  // layers' table. That stays on the host as it is stored, and may be packed, or replaced.
  std::map<std::string, Weight>& constants() { return constants_; }
  // From now on, each pass leaves the rows that it read of that table here, to collect their
  // gradient.
  void watch_layer_table(Variable* rows) { watched_rows_ = rows; }

  void visit(ModuleVisitor& visitor) override;

 private:
  class Pass;
  // Plain parameters, which stay in float: a table of positions, gates, a convolution or a decay.
  struct Plain {
    Variable weight;
    Variable bias;  // May be absent.
  };
  using Layer = std::variant<std::unique_ptr<Embedding>, Plain, Norm, std::unique_ptr<Linear>>;

  Variable run_blocks(Tape& tape, const std::shared_ptr<const Pass>& pass) const;

  runtime::Graph graph_;
  std::vector<Layer> layers_;  // For each of the graph's. A constant's holds nothing.
  std::map<std::string, Weight> constants_;
  Variable* watched_rows_ = nullptr;
  bool recomputes_ = false;
};

}  // namespace ingot::ptq
