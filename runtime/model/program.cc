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
  if (node.is<op::Norm>() && graph.layers[node.layer()].shape[0] == node.width) {
    int count = 0;
    while (count < Program::kMostProjections && has(count + 1, op::Linear(), {first})) ++count;
    if (count > 0) return {Fusion::kNormAndLinear, first, first + 1 + count};
  }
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
         node.is<op::Scale>() || node.is<op::Add>() || node.is<op::Gate>();
}

// Gives the values of one segment their buffers. Only the stream outlives a segment, so all the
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
    if (is_in_place(node)) {
      require(last_readers_[node.inputs.front()] == index, "a node overwrites a value in use");
      buffers_[index] = buffers_[node.inputs.front()];
    } else if (index >= first_apart_) {
      buffers_[index] = free_buffer(index, step.first);
    }
    const int64_t norm_size =
        node.is<op::Norm>() ? program_.graph.layers[node.layer()].shape[0] : 0;
    Program::Operands operands = {.output = view_of(index, norm_size)};
    for (size_t i = 0; i < node.inputs.size(); ++i)
      operands.inputs.at(i) = view_of(node.inputs[i], norm_size);
    return operands;
  }

 private:
  int free_buffer(int index, int step_start) {
    std::vector<int64_t>& widths = program_.buffer_widths;
    for (int buffer = 1; buffer < std::ssize(widths); ++buffer) {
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
  buffer_widths.push_back(graph.segments.front().nodes.front().width);
  for (const Segment& segment : graph.segments) {
    const auto nodes =
        std::span(segment.nodes)
            .first(segment.nodes.size() - (segment.kind == Segment::Kind::kHead ? 1 : 0));
    Routine& routine = routines.emplace_back();
    Allocator allocator(*this, segment);
    for (int index = 0; index < std::ssize(nodes); ++index) {
      if (index == 0 || index == routine.steps.back().end)
        routine.steps.push_back(step_at(graph, nodes, index));
      routine.operands.push_back(allocator.place(index, routine.steps.back()));
      if (nodes[index].has_state()) routine.stateful_nodes.push_back(index);
    }
  }
}

}  // namespace ingot::runtime
