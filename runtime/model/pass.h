#pragma once

#include <span>
#include <vector>

#include "runtime/model/transformer.h"

namespace ingot::runtime {

// Walks a Program on a back end, for the tokens, positions and sequences that a workspace holds.
class Transformer::Pass {
 public:
  // The workspace has its views. All three outlive the pass.
  Pass(const Transformer& model, Backend& backend, Workspace& workspace);

  // Works out the workspace's rotations, which any op::Rotate needs.
  void find_rotations();
  // From now on, it computes only the rows of the workspace's last views.
  void keep_last_rows();

  // Runs the nodes [first, end) of a segment. A step that lies only partly in that range runs
  // unfused.
  void run(int segment, int first = 0, int end = INT32_MAX);
  // Runs the nodes [first, stateful] for a batch whose caches have begun a pass. The last of those
  // nodes has the caches' state of that index.
  void run_up_to_state(int segment, int first, int stateful, std::span<const Continuation> batch,
                       size_t state);
  // The value of a node that has run, until its buffer is used again.
  Tensor& result(int segment, int node) const;

 private:
  void run_fused(const Program::Step& step);
  // Whether an adapter of some row changes a layer of the step, which then runs unfused.
  bool is_adapted(const Program::Step& step) const;
  // To the output of the linear node at_.
  void add_adapters(int layer);
  // Each runs the node at_.
  void apply(const op::Stream& /*stream*/) {}
  void apply(const op::Keep& keep);
  void apply(const op::Embed& embed);
  void apply(const op::BareNorm& norm);
  void apply(const op::Norm& norm);
  void apply(const op::Linear& linear);
  void apply(const op::Rotate& rotate);
  void apply(const op::Attend& attend);
  void apply(const op::AttendWithin& attend);
  void apply(const op::Convolve& convolve);
  void apply(const op::Delta& delta);
  void apply(const op::Slice& slice);
  void apply(const op::Gate& gate);
  void apply(const op::Activate& activate);
  void apply(const op::Hadamard& hadamard);
  void apply(const op::Scale& scale);
  void apply(const op::SoftCap& cap);
  void apply(const op::Rectify& rectify);
  void apply(const op::Add& add);
  void apply(const op::Gather& gather);

  // Of the node that lies `ahead` places after at_. An input that it lacks is no tensor.
  const Node& node(int ahead = 0) const {
    return program_.graph.segments[segment_].nodes[at_ + ahead];
  }
  Tensor& input(size_t index, int ahead = 0);
  Tensor& output(int ahead = 0) const { return result(segment_, at_ + ahead); }
  template <class Weights>
  const Weights& weights(int ahead = 0) const {
    return std::get<Weights>(model_.layers_[node(ahead).layer()]);
  }
  const Tensor& rotations() const;

  const Transformer& model_;
  const Program& program_;
  Backend& backend_;
  Workspace& workspace_;
  std::span<Tensor> views_;
  std::vector<Tensor> own_rotations_;  // On a device, or of the last rows. Otherwise empty.
  int64_t skipped_ = 0;                // The rows before those that it computes.
  Tensor none_;
  int segment_ = 0;
  int at_ = 0;
};

}  // namespace ingot::runtime
