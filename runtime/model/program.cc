#include "runtime/model/program.h"

#include <algorithm>
#include <span>
#include <utility>

#include "core/error.h"

namespace ingot::runtime {
namespace {

using Fusion = Program::Fusion;

// The longest step that starts at node `first`.
Program::Step step_at(const Graph& graph, std::span<const Node> nodes, int first) {
  // Whether the node `offset` places on is such an operation, and has these inputs.
  const auto has = [&]<class Kind>(int offset, Kind /*kind*/, const std::vector<int>& inputs) {
    return first + offset < std::ssize(nodes) && nodes[first + offset].is<Kind>() &&
           nodes[first + offset].inputs == inputs;
  };
  const Node& node = nodes[first];
  // How many linear layers from that offset on read these inputs.
  const auto projections = [&](int offset, const std::vector<int>& inputs) {
    int count = 0;
    while (count < Program::kMostProjections && has(offset + count, op::Linear(), inputs)) ++count;
    return count;
  };
  if (node.is<op::Norm>() && graph.layers[node.layer()].shape[0] == node.width) {
    if (const int count = projections(1, {first}); count > 0)
      return {Fusion::kNormAndLinear, first, first + 1 + count};
  }
  if (const int count = projections(0, node.inputs); count > 1)
    return {Fusion::kLinear, first, first + count};
  if (node.is<op::Rotate>() && first + 2 < std::ssize(nodes) && nodes[first + 1].is<op::Rotate>() &&
      std::get<op::Rotate>(node.op).rope == std::get<op::Rotate>(nodes[first + 1].op).rope &&
      has(2, op::Attend(), {first, first + 1, nodes[first + 2].inputs.back()}))
    return {Fusion::kRotateAndAttend, first, first + 3};
  if (node.is<op::Linear>() && has(1, op::Add(), {0, first}))
    return {Fusion::kLinearAndAdd, first, first + 2};
  if (node.is<op::Activate>() && has(1, op::Linear(), {first}) && has(2, op::Add(), {0, first + 1}))
    return {Fusion::kActivateLinearAndAdd, first, first + 3};
  return {Fusion::kNone, first, first + 1};
}

// Whether the result takes the place of the first input.
bool is_in_place(const Node& node) {
  return node.is<op::Rotate>() || node.is<op::Activate>() || node.is<op::Hadamard>() ||
         node.is<op::Scale>() || node.is<op::Add>() || node.is<op::Gate>() ||
         node.is<op::SoftCap>() || node.is<op::Rectify>();
}

// Gives the values of one segment their buffers. Only the streams outlive a segment, so all the
// segments draw on the same few.
class Allocator {
 public:
  Allocator(Program& program, const Segment& segment)
      : program_(program),
        nodes_(segment.nodes),
        last_readers_(segment.last_readers()),
        buffers_(nodes_.size()) {
    // The embedding's first table is where the stream begins.
    if (segment.kind == Segment::Kind::kEmbedding) first_apart_ = 2;
  }

  // For each node in turn. A fused kernel may touch any of its step's values at any time, so a
  // buffer is free only if its value was last read before the step.
  Program::Operands place(int index, const Program::Step& step) {
    const Node& node = nodes_[index];
    // A norm that ends a segment writes the stream.
    if (is_in_place(node) || (node.is<op::Norm>() && index + 1 == std::ssize(nodes_))) {
      require(last_readers_[node.inputs.front()] == index, "a node overwrites a value in use");
      buffers_[index] = buffers_[node.inputs.front()];
    } else if (const auto* stream = std::get_if<op::Stream>(&node.op)) {
      buffers_[index] = stream->index;
    } else if (const auto* keep = std::get_if<op::Keep>(&node.op)) {
      buffers_[index] = keep->index;
    } else if (index >= first_apart_) {
      buffers_[index] = free_buffer(index, step.first);
    }
    int64_t norm_size = node.is<op::Norm>() ? program_.graph.layers[node.layer()].shape[0] : 0;
    if (const auto* norm = std::get_if<op::BareNorm>(&node.op))
      norm_size = program_.graph.bare_norms[norm->index];
    Program::Operands operands = {.output = view_of(index, norm_size)};
    for (size_t i = 0; i < node.inputs.size(); ++i)
      operands.inputs.at(i) = view_of(node.inputs[i], norm_size);
    return operands;
  }

 private:
  int free_buffer(int index, int step_start) {
    std::vector<int64_t>& widths = program_.buffer_widths;
    for (auto buffer = static_cast<int>(program_.graph.stream_widths.size());
         buffer < std::ssize(widths); ++buffer) {
      bool is_free = widths[buffer] == nodes_[index].width;
      for (int earlier = 0; earlier < index; ++earlier)
        is_free = is_free && (buffers_[earlier] != buffer || last_readers_[earlier] < step_start);
      if (is_free) return buffer;
    }
    widths.push_back(nodes_[index].width);
    return static_cast<int>(widths.size()) - 1;
  }

  // With that many columns, or for 0 with the node's own.
  int view_of(int node, int64_t columns) {
    const Program::View view = {buffers_[node], columns == 0 ? nodes_[node].width : columns};
    const auto index = std::ranges::find(program_.views, view) - program_.views.begin();
    if (index == std::ssize(program_.views)) program_.views.push_back(view);
    return static_cast<int>(index);
  }

  Program& program_;
  const std::vector<Node>& nodes_;
  std::vector<int> last_readers_;
  std::vector<int> buffers_;  // By node.
  int first_apart_ = 1;       // The nodes before this one write the stream's buffer.
};

}  // namespace

Program::Program(Graph source) : graph(std::move(source)) {
  for (const Rope& rope : graph.ropes)
    rotations.emplace_back(rope.rotated(), rope.spec.theta, rope.spec.scaling);
  buffer_widths = graph.stream_widths;
  for (const int64_t width : buffer_widths)
    views.push_back({static_cast<int>(views.size()), width});
  std::vector<int64_t> owners;  // Of each state: the block that made its keys, or -1.
  for (const Segment& segment : graph.segments) {
    std::span<const Node> nodes = segment.nodes;
    if (const auto* cap = std::get_if<op::SoftCap>(&nodes.back().op);
        cap != nullptr && graph.has_logits()) {
      logit_cap = cap->limit;
      nodes = nodes.first(nodes.size() - 1);
    }
    if (segment.kind == Segment::Kind::kHead && graph.has_logits())
      nodes = nodes.first(nodes.size() - 1);
    Routine& routine = routines.emplace_back();
    Allocator allocator(*this, segment);
    for (int index = 0; index < std::ssize(nodes); ++index) {
      if (index == 0 || index == routine.steps.back().end)
        routine.steps.push_back(step_at(graph, nodes, index));
      routine.operands.push_back(allocator.place(index, routine.steps.back()));
      if (!nodes[index].has_state()) continue;
      const auto* attend = std::get_if<op::Attend>(&nodes[index].op);
      const size_t state = attend == nullptr
                               ? owners.size()
                               : std::ranges::find(owners, attend->block) - owners.begin();
      if (state == owners.size()) owners.push_back(attend == nullptr ? -1 : attend->block);
      routine.stateful_nodes.push_back({index, state});
    }
  }
}

}  // namespace ingot::runtime
