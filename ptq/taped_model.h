#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <variant>
#include <vector>

#include "core/autograd/modules.h"
#include "runtime/model/model_data.h"

namespace ingot::ptq {

// Whether TapedModel has every part of this spec.
bool has_gradients(const runtime::ModelSpec& spec);
// Fails, and names the part, if it does not.
void check_trainable(const runtime::ModelSpec& spec);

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
  // The stream after one of the graph's branches, from that before it.
  Variable branch(Tape& tape, const runtime::ModelInfo& info, int segment, const Variable& stream,
                  const std::vector<int64_t>& lengths);

  // Keeps only each block's input for the backward pass, which runs the block again. The model must
  // then stay where it is until that pass has run.
  void recompute_blocks(bool recomputes) { recomputes_ = recomputes; }

  void visit(ModuleVisitor& visitor) override;

 private:
  class Pass;
  // Plain parameters, which stay in float: a table of positions, gates, a convolution or a decay.
  struct Plain {
    Variable weight;
    Variable bias;  // May be absent.
  };
  using Layer = std::variant<std::unique_ptr<Embedding>, Plain, Norm, std::unique_ptr<Linear>>;

  runtime::Graph graph_;
  std::vector<Layer> layers_;  // For each of the graph's.
  bool recomputes_ = false;
};

}  // namespace ingot::ptq
