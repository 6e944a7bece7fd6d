#pragma once

// What a model computes, as straight lines of operations. Inference, training, calibration,
// splitting among ranks, exports and the estimates of memory all read this one description.

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "runtime/model/spec.h"

namespace ingot::runtime {

enum class LayerKind : uint8_t {
  kEmbedding,
  kPositions,
  kNorm,
  kLinear,
  kHead,
  kLayerTable,  // The embeddings of all layers' inputs, side by side. It never trains.
  // The rest are small and sensitive, and always stay in float.
  kGate,          // A matrix whose results gate others.
  kConvolution,   // [channels, taps]
  kDecay,         // Of the delta rule.
  kScalar,        // It never trains either.
  kTypes,         // A row for each text of a pair.
  kDistanceBias,  // See TextsToAttend.
  kDense,         // A matrix of an encoder's head.
};

// What owns parameters.
struct LayerSpec {
  std::string name;
  LayerKind kind;
  Shape shape;  // Of the weight. A bias has one value for each of its rows.
  bool has_bias;
  std::string weight_name;  // The embedding's, for a tied head.
  // If not 0, its rows form this many equal groups, and ranks may only divide whole ones.
  int64_t row_groups = 0;

  // Whether it is a product that can be quantized.
  bool multiplies() const { return kind == LayerKind::kLinear || kind == LayerKind::kHead; }
  // Whether it is such a product, or a table of tokens.
  bool takes_grid() const {
    return multiplies() || kind == LayerKind::kEmbedding || kind == LayerKind::kLayerTable;
  }
  // Whether PyTorch has it as an nn.Linear.
  bool is_linear_module() const {
    return multiplies() || kind == LayerKind::kGate || kind == LayerKind::kDense;
  }
};

// The operations. Each gives a matrix with a row for each token, and most are one call of Backend.
// A `layer` is an index into Graph::layers.
namespace op {

// One of Graph::stream_widths, as the segment finds it.
struct Stream {
  int index = 0;
};
// Its input becomes that stream, for later segments.
struct Keep {
  int index;
};
// The table's row for each token, or for its position or its type.
struct Embed {
  int layer;
};
// Of each run of columns that is as long as the gain: the whole row, or a head.
struct Norm {
  int layer;
};
// The same without a gain, of runs whose length is that one of Graph::bare_norms.
struct BareNorm {
  int index;
};
struct Linear {
  int layer;
};
struct Rotate {
  int rope;  // An index into Graph::ropes.
};
// Of queries, keys and values. It has state: the keys and values of each sequence so far.
struct Attend {
  AttentionShape shape;
  int64_t block;  // That made the keys and values. All that attend to them have one state.
};
// The same in an encoder, which has no state.
struct AttendWithin {
  AttentionShape shape;
  int layer = -1;  // The bias of the scores, if there is one.
};
// These two are recurrent: each sequence has a state of a fixed size.
struct Convolve {
  int layer;
};
// Of the three DeltaInputs. The layer is the decay.
struct Delta {
  int layer;
  DeltaShape shape;
};
struct Slice {
  ColumnSlice columns;
};
// Its first input, times the gates that are its second.
struct Gate {
  Gating gating;
};
// Of its first input, times any second one.
struct Activate {
  Activation activation;
};
struct Hadamard {};
struct Scale {
  float factor;
  int layer = -1;  // A scalar, if that is the factor. See with_scalars().
};
// Only of the logits, or in an encoder's head, where a limit of 1 makes it tanh.
struct SoftCap {
  float limit;
};
struct Rectify {};  // ReLU.
struct Add {};
// Only in a Shard's graph. Sets the ranks' columns side by side; rank i has those from cuts[i] up
// to cuts[i + 1].
struct Gather {
  std::vector<int64_t> cuts;
};

}  // namespace op

struct Node {
  using Op = std::variant<op::Stream, op::Embed, op::Norm, op::Linear, op::Rotate, op::Attend,
                          op::Convolve, op::Delta, op::Slice, op::Gate, op::Activate, op::Hadamard,
                          op::Scale, op::Add, op::Gather, op::Keep, op::BareNorm, op::SoftCap,
                          op::AttendWithin, op::Rectify>;

  Op op;
  std::vector<int> inputs;  // Earlier nodes of its segment.
  int64_t width;            // Of its result.

  template <class Kind>
  bool is() const {
    return std::holds_alternative<Kind>(op);
  }
  // -1 for an operation without parameters.
  int layer() const;
  bool is_recurrent() const { return is<op::Convolve>() || is<op::Delta>(); }
  bool has_state() const { return is<op::Attend>() || is_recurrent(); }
  // Whether its gradient needs its inputs in f32.
  bool keeps_inputs() const {
    return has_state() || is<op::AttendWithin>() || is<op::Norm>() || is<op::BareNorm>() ||
           is<op::Gate>();
  }
};

// Nodes from one value of the residual stream to the next. The first is op::Stream, and the last
// gives the new stream; or in the head's segment, the logits. An encoder's head reads pooled rows,
// and gives its outputs before their Finish.
struct Segment {
  enum class Kind : uint8_t { kEmbedding, kBranch, kHead };

  Kind kind;
  int64_t block = 0;  // That a branch belongs to.
  std::vector<Node> nodes;

  // Whether it writes any stream but the residual one.
  bool keeps_streams() const;
  // For each node, the last one that reads it; or itself if none does.
  std::vector<int> last_readers() const;
};

// The angles that some heads are turned by.
struct Rope {
  int64_t head_size;
  RopeSpec spec;

  bool operator==(const Rope&) const = default;
  int64_t rotated() const { return spec.rotated(head_size); }
};

// The linear layers that read one value, and so are calibrated and multiplied together. Gates are
// not among them.
struct LinearGroup {
  int segment;
  std::vector<int> nodes;
  std::vector<std::string> names;  // Of those nodes' layers.
  bool ends_branch = false;        // Whether it is the last of a block's branch.
};

struct Graph {
  std::vector<LayerSpec> layers;  // In the order in which they are stored and listed.
  std::vector<Rope> ropes;        // Each is different.
  std::vector<Segment> segments;  // The embedding, each branch of each block, and the head.
  // Of what passes from segment to segment. The first is the residual stream. Any others are
  // written once, in this order: the layers' inputs, and keys and values that are shared.
  std::vector<int64_t> stream_widths;
  std::vector<int64_t> bare_norms;  // Each is different.

  // Whether the head's segment ends in the logits of a vocabulary.
  bool has_logits() const { return layers.back().kind == LayerKind::kHead; }
  // All the operations of one kind, in order.
  template <class Kind>
  std::vector<Kind> all() const {
    std::vector<Kind> found;
    for (const Segment& segment : segments) {
      for (const Node& node : segment.nodes) {
        if (node.is<Kind>()) found.push_back(std::get<Kind>(node.op));
      }
    }
    return found;
  }
  // In the order in which they run.
  std::vector<LinearGroup> linear_groups() const;
  // The most columns of any value in a block.
  int64_t widest() const;
  // The columns of all the streams.
  int64_t streams_width() const;
  // How many elements of keys and values a token leaves in the caches.
  int64_t cached_per_token() const;
  // Of one sequence's state in a recurrent node, and how many floats all of those have.
  Shape state_shape(const Node& node) const;
  int64_t state_floats() const;
};

// Both fail as ModelSpec::check() does.
Graph graph_of(const ModelSpec& spec);
std::vector<LayerSpec> layers_of(const ModelSpec& spec);

}  // namespace ingot::runtime
