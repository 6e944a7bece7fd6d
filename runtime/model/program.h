#pragma once

// A graph, made ready for inference: its runs of nodes are matched to Backend's fused operations,
// and its values are given buffers. That happens once, so a pass only walks flat arrays.

#include <array>
#include <cstdint>
#include <vector>

#include "core/rotary_table.h"
#include "runtime/model/graph.h"

namespace ingot::runtime {

struct Program {
  // The most linear layers that one step multiplies.
  static constexpr int kMostProjections = 4;

  // The member of Backend that runs a step. With kNone, the step is one node.
  enum class Fusion : uint8_t {
    kNone,
    kLinear,  // Of several layers with one input.
    kNormAndLinear,
    kRotateAndAttend,
    kLinearAndAdd,
    kActivateLinearAndAdd,
  };

  // The nodes [first, end) of a segment.
  struct Step {
    Fusion fusion;
    int first;
    int end;
  };

  // A buffer, read as a matrix with that many columns. A norm of heads sees a row for each head.
  struct View {
    int buffer;
    int64_t columns;

    bool operator==(const View&) const = default;
  };

  // A node's, as indices into `views`.
  struct Operands {
    std::array<int, 3> inputs;
    int output;
  };

  struct Stateful {
    int node;
    size_t state;  // Its place in a cache.
  };

  // How one segment runs. A language model's last stops before the head, whose logits the caller
  // holds.
  struct Routine {
    std::vector<Step> steps;
    std::vector<Operands> operands;  // For each of the nodes that the steps cover.
    std::vector<Stateful> stateful_nodes;
  };

  explicit Program(Graph source);

  Graph graph;
  std::vector<Routine> routines;       // For each of its segments.
  std::vector<RotaryTable> rotations;  // For each of its ropes.
  // The floats that each token takes in each buffer. The first buffers and views are the graph's
  // streams.
  std::vector<int64_t> buffer_widths;
  std::vector<View> views;
  float logit_cap = 0;  // Of any op::SoftCap.
};

}  // namespace ingot::runtime
