#include "runtime/model/graph.h"

#include <algorithm>
#include <numeric>

namespace ingot::runtime {

int Node::layer() const {
  if (const auto* linear = std::get_if<op::Linear>(&op)) return linear->layer;
  if (const auto* norm = std::get_if<op::Norm>(&op)) return norm->layer;
  if (const auto* embed = std::get_if<op::Embed>(&op)) return embed->layer;
  if (const auto* convolve = std::get_if<op::Convolve>(&op)) return convolve->layer;
  if (const auto* delta = std::get_if<op::Delta>(&op)) return delta->layer;
  if (const auto* scale = std::get_if<op::Scale>(&op)) return scale->layer;
  if (const auto* attend = std::get_if<op::AttendWithin>(&op)) return attend->layer;
  return -1;
}

bool Segment::keeps_streams() const { return std::ranges::any_of(nodes, &Node::is<op::Keep>); }

std::vector<int> Segment::last_readers() const {
  std::vector<int> readers(nodes.size());
  std::iota(readers.begin(), readers.end(), 0);
  for (int i = 0; i < std::ssize(nodes); ++i) {
    for (const int input : nodes[i].inputs) readers[input] = i;
  }
  return readers;
}

std::vector<LinearGroup> Graph::linear_groups() const {
  std::vector<LinearGroup> groups;
  for (int segment = 0; segment < std::ssize(segments); ++segment) {
    const std::vector<Node>& nodes = segments[segment].nodes;
    for (int i = 1; i < std::ssize(nodes); ++i) {
      if (!nodes[i].is<op::Linear>() || !layers[nodes[i].layer()].multiplies()) continue;
      if (!nodes[i - 1].is<op::Linear>() || nodes[i - 1].inputs != nodes[i].inputs)
        groups.push_back({segment});
      groups.back().nodes.push_back(i);
      groups.back().names.push_back(layers[nodes[i].layer()].name);
    }
    if (segments[segment].kind == Segment::Kind::kBranch) groups.back().ends_branch = true;
  }
  return groups;
}

int64_t Graph::widest() const {
  int64_t widest = 0;
  for (const Segment& segment : segments) {
    if (segment.kind != Segment::Kind::kBranch) continue;
    for (const Node& node : segment.nodes) widest = std::max(widest, node.width);
  }
  return widest;
}

int64_t Graph::streams_width() const {
  return std::reduce(stream_widths.begin(), stream_widths.end());
}

int64_t Graph::cached_per_token() const {
  int64_t elements = 0;
  for (int64_t latest = -1; const auto& [shape, block] : all<op::Attend>()) {
    if (block > latest) elements += 2 * shape.kv_heads * shape.head_size;
    latest = std::max(latest, block);
  }
  return elements;
}

Shape Graph::state_shape(const Node& node) const {
  if (const auto* delta = std::get_if<op::Delta>(&node.op)) return delta->shape.state_shape();
  return {layers[node.layer()].shape[1] - 1, node.width};
}

int64_t Graph::state_floats() const {
  int64_t floats = 0;
  for (const Segment& segment : segments) {
    for (const Node& node : segment.nodes) {
      if (node.is_recurrent()) floats += byte_size(DType::kU8, state_shape(node));
    }
  }
  return floats;
}

}  // namespace ingot::runtime
