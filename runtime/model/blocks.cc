// From a spec to its graph. Each kind of mixer is one function here, and is written nowhere else.

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "runtime/model/graph.h"

namespace ingot::runtime {
namespace {

constexpr int kStream = 0;       // The first node of every segment.
constexpr int kLayerInputs = 1;  // Among the streams, if the model has them.

// By the index in BranchSpec::Mixer.
constexpr std::array kOutputNorms = {
    &BlockNames::attention_output_norm, &BlockNames::mlp_output_norm,
    &BlockNames::convolution_output_norm, &BlockNames::delta_output_norm,
    &BlockNames::input_output_norm};

// Appends layers to a graph, and nodes to its last segment. Each call returns the new one's index.
class Builder {
 public:
  explicit Builder(const ModelSpec& spec) : spec_(spec) {
    graph_.stream_widths.push_back(spec.width);
  }

  void begin(Segment::Kind kind, int64_t block = 0) {
    graph_.segments.push_back({kind, block});
    node(op::Stream(), {}, spec_.width);
  }

  int layer(const std::string& name, LayerKind kind, Shape shape, bool bias = false,
            int64_t row_groups = 0) {
    graph_.layers.push_back({name, kind, std::move(shape), bias, name + ".weight", row_groups});
    return static_cast<int>(graph_.layers.size()) - 1;
  }

  // By default its result is as wide as its first input.
  int node(Node::Op op, std::vector<int> inputs, int64_t width = 0) {
    if (width == 0) width = width_of(inputs.front());
    std::vector<Node>& nodes = graph_.segments.back().nodes;
    nodes.push_back({std::move(op), std::move(inputs), width});
    return static_cast<int>(nodes.size()) - 1;
  }

  int embed(const std::string& name, LayerKind kind, int64_t rows, int64_t width) {
    return node(op::Embed{layer(name, kind, {rows, width})}, {}, width);
  }

  // As a new stream.
  int keep(int input) {
    graph_.stream_widths.push_back(width_of(input));
    makers_.push_back(graph_.segments.size() == 1 ? -1 : block());
    return node(op::Keep{static_cast<int>(makers_.size())}, {input});
  }
  int stream(int index) { return node(op::Stream{index}, {}, graph_.stream_widths[index]); }
  // The stream of a block's keys, which that of its values follows.
  int keys_of(int64_t maker) const {
    return static_cast<int>(std::ranges::find(makers_, maker) - makers_.begin()) + 1;
  }

  int bare_norm(int input, int64_t size) {
    return node(op::BareNorm{index_in(graph_.bare_norms, size)}, {input});
  }

  // Of each `size` columns, or by default of whole rows.
  int norm(const std::string& name, int input, int64_t size = 0) {
    const Shape shape = {size == 0 ? width_of(input) : size};
    const bool bias =
        spec_.norm == NormKind::kLayer && (!spec_.encoder || spec_.encoder->norm_bias);
    return node(op::Norm{layer(name, LayerKind::kNorm, shape, bias)}, {input});
  }

  // What a branch's mixer reads: the stream, and usually through a norm of that name.
  int branch_input(const std::string& name) {
    const auto& encoder = spec_.encoder;
    const bool is_first = graph_.segments.size() == 2;
    return encoder && (encoder->post_norm || (encoder->skips_first_norm && is_first))
               ? kStream
               : norm(name, kStream);
  }

  // `maker` is the block that made the keys and values.
  int attend(AttentionShape shape, int64_t maker, std::vector<int> inputs) {
    if (!spec_.encoder) return node(op::Attend{shape, maker}, std::move(inputs));
    shape.sees_ahead = spec_.encoder->sees_ahead;
    if (const int64_t reach = spec_.encoder->bias_reach; reach > 0 && distance_bias_ < 0)
      distance_bias_ =
          layer(kDistanceBiasName, LayerKind::kDistanceBias, {shape.heads, 2 * reach + 1});
    return node(op::AttendWithin{shape, distance_bias_}, std::move(inputs));
  }

  int multiply(int layer, int input) {
    return node(op::Linear{layer}, {input}, graph_.layers[layer].shape[0]);
  }

  int linear(const std::string& name, int input, int64_t outputs, bool bias,
             int64_t row_groups = 0) {
    return multiply(layer(name, LayerKind::kLinear, {outputs, width_of(input)}, bias, row_groups),
                    input);
  }

  // They follow the other layers that read their input, so that one step multiplies them all.
  int gates(const std::string& name, int input, int64_t count) {
    return multiply(layer(name, LayerKind::kGate, {count, width_of(input)}), input);
  }

  int convolve(const std::string& name, int input, int64_t taps, bool bias) {
    return node(op::Convolve{layer(name, LayerKind::kConvolution, {width_of(input), taps}, bias)},
                {input});
  }

  // Of each run of `parts` pieces of `size` columns, the one at `index`.
  int slice(int input, int64_t index, int64_t parts, int64_t size) {
    return node(op::Slice{{index * size, size, parts * size}}, {input}, width_of(input) / parts);
  }

  int rotate(const Rope& rope, int input) {
    return node(op::Rotate{index_in(graph_.ropes, rope)}, {input});
  }

  int scale(int input, float factor) {
    return factor == 1 ? input : node(op::Scale{factor}, {input});
  }

  int64_t width_of(int node) const { return graph_.segments.back().nodes[node].width; }
  const ModelSpec& spec() const { return spec_; }
  int64_t block() const { return graph_.segments.back().block; }
  Graph take() { return std::move(graph_); }

 private:
  // Adds it, if it is new.
  template <class Item>
  static int index_in(std::vector<Item>& items, const Item& item) {
    const auto index = std::ranges::find(items, item) - items.begin();
    if (index == std::ssize(items)) items.push_back(item);
    return static_cast<int>(index);
  }

  const ModelSpec& spec_;
  Graph graph_;
  std::vector<int64_t> makers_;  // The block of each stream but the first, or -1 for the embedding.
  int distance_bias_ = -1;       // The layer.
};

// These add a branch up to its mixer's output, which they return.

int add_mixer(Builder& graph, const AttentionSpec& spec, const BlockNames& names) {
  const int input = graph.branch_input(names.attention_norm);
  // A key head's queries, keys and values must stay in one rank.
  const auto project = [&](const std::string& name, int64_t heads) {
    return graph.linear(name, input, heads * spec.head_size, spec.qkv_bias, spec.kv_heads);
  };
  const bool holds_gates = spec.gate == AttentionGate::kByElement;
  int queries = project(names.query, holds_gates ? 2 * spec.heads : spec.heads);
  const bool is_own = !spec.shared_block;
  int keys = is_own ? project(names.key, spec.kv_heads) : -1;
  int values = is_own ? project(names.value, spec.kv_heads) : -1;
  int gates = -1;
  if (spec.gate == AttentionGate::kByHead)
    gates = graph.gates(names.attention_gate, input, spec.heads);
  if (holds_gates) {
    gates = graph.slice(queries, 1, 2, spec.head_size);
    queries = graph.slice(queries, 0, 2, spec.head_size);
  }
  if (spec.query_key_norm) {
    queries = graph.norm(names.query_norm, queries, spec.head_size);
    if (is_own) keys = graph.norm(names.key_norm, keys, spec.head_size);
  }
  if (spec.value_norm && is_own) values = graph.bare_norm(values, spec.head_size);
  // The kernels divide scores by the square root of the head's size, which this undoes.
  if (spec.score_scale)
    queries =
        graph.scale(queries, static_cast<float>(*spec.score_scale * std::sqrt(spec.head_size)));
  if (spec.rope) {
    queries = graph.rotate({spec.head_size, *spec.rope}, queries);
    RopeSpec of_keys = *spec.rope;
    of_keys.scaling.growth = 0;
    if (is_own) keys = graph.rotate({spec.head_size, of_keys}, keys);
  }
  const int64_t maker = spec.shared_block.value_or(graph.block());
  if (!is_own) {
    keys = graph.stream(graph.keys_of(maker));
    values = graph.stream(graph.keys_of(maker) + 1);
  } else if (graph.spec().is_shared(maker)) {
    keys = graph.keep(keys);
    values = graph.keep(values);
  }
  int attended = graph.attend(spec.shape(), maker, {queries, keys, values});
  if (gates >= 0) attended = graph.node(op::Gate{Gating::kSigmoid}, {attended, gates});
  return graph.linear(names.attention_output, attended, graph.width_of(kStream), spec.output_bias);
}

int add_mixer(Builder& graph, const ConvolutionSpec& spec, const BlockNames& names) {
  const int64_t width = graph.width_of(kStream);
  const int input = graph.norm(names.attention_norm, kStream);
  const int thirds = graph.linear(names.convolution_input, input, 3 * width, spec.bias);
  const auto gated_by = [&](int64_t third, int values) {
    return graph.node(op::Gate{Gating::kPlain}, {values, graph.slice(thirds, third, 3, width)});
  };
  const int convolved = graph.convolve(
      names.convolution, gated_by(0, graph.slice(thirds, 2, 3, width)), spec.taps, spec.bias);
  return graph.linear(names.convolution_output, gated_by(1, convolved), width, spec.bias);
}

int add_mixer(Builder& graph, const DeltaNetSpec& spec, const BlockNames& names) {
  const DeltaShape& shape = spec.shape;
  const op::Activate silu = {Activation::kSilu};
  const int input = graph.norm(names.attention_norm, kStream);
  const int projected = graph.linear(names.delta_input, input, shape.input_width(), false);
  const int gates = graph.linear(names.delta_gate, input, shape.output_width(), false);
  const int strengths = graph.gates(names.delta_strength, input, shape.value_heads);
  const int steps = graph.gates(names.delta_step, input, shape.value_heads);
  const int heads =
      graph.node(silu, {graph.convolve(names.delta_convolution, projected, spec.taps, false)});
  const int decay = graph.layer(names.delta_decay, LayerKind::kDecay, {shape.value_heads}, true);
  const int recalled =
      graph.node(op::Delta{decay, shape}, {heads, strengths, steps}, shape.output_width());
  const int gated =
      graph.node(silu, {gates, graph.norm(names.delta_norm, recalled, shape.value_size)});
  return graph.linear(names.delta_output, gated, graph.width_of(kStream), false);
}

int add_mixer(Builder& graph, const MlpSpec& spec, const BlockNames& names) {
  const int input = graph.branch_input(names.mlp_norm);
  const Shape shape = {spec.width, graph.width_of(input)};
  const int gate = spec.gated ? graph.layer(names.gate, LayerKind::kLinear, shape, spec.bias) : -1;
  std::vector<int> factors = {graph.linear(names.up, input, spec.width, spec.bias)};
  if (spec.gated) factors.insert(factors.begin(), graph.multiply(gate, input));
  int inner = graph.node(op::Activate{spec.activation}, factors);
  if (spec.hadamard) inner = graph.node(op::Hadamard(), {inner});
  return graph.linear(names.down, inner, graph.width_of(kStream), spec.bias);
}

int add_mixer(Builder& graph, const LayerInputSpec& spec, const BlockNames& names) {
  const std::vector<const LayerInputSpec*> all = graph.spec().mixers<LayerInputSpec>();
  const int gate = graph.linear(names.input_gate, kStream, spec.width, false);
  const int own =
      graph.slice(graph.stream(kLayerInputs), std::ranges::find(all, &spec) - all.begin(),
                  std::ssize(all), spec.width);
  return graph.linear(names.input_output, graph.node(op::Activate{spec.activation}, {gate, own}),
                      graph.width_of(kStream), false);
}

void add_layer_inputs(Builder& graph, int embeddings, int64_t count, int64_t size) {
  const auto root = [](int64_t value) { return static_cast<float>(std::sqrt(value)); };
  const ModelSpec& spec = graph.spec();
  const int looked_up = graph.scale(
      graph.embed(kLayerTableName, LayerKind::kLayerTable, spec.vocabulary, count * size),
      root(size));
  const int projected = graph.scale(graph.gates(kLayerProjectionName, embeddings, count * size),
                                    1 / root(spec.width));
  const int sum = graph.node(op::Add(), {graph.norm(kLayerNormName, projected, size), looked_up});
  graph.keep(graph.scale(sum, 1 / root(2)));
  graph.node(op::Keep{0}, {embeddings});  // A segment ends with the residual stream.
}

void add_embedding(Builder& graph) {
  const ModelSpec& spec = graph.spec();
  graph.begin(Segment::Kind::kEmbedding);
  int tokens =
      graph.scale(graph.embed(kEmbeddingName, LayerKind::kEmbedding, spec.vocabulary, spec.width),
                  spec.embedding_factor);
  const auto add_table = [&](const std::string& name, LayerKind kind, int64_t rows) {
    tokens = graph.node(op::Add(), {tokens, graph.embed(name, kind, rows, spec.width)});
  };
  const auto& encoder = spec.encoder;
  if (encoder && encoder->token_types > 0)
    add_table(kTypesName, LayerKind::kTypes, encoder->token_types);
  if (spec.learned_positions)
    add_table(kPositionsName, LayerKind::kPositions,
              spec.max_positions + (encoder ? encoder->first_position : 0));
  if (encoder && encoder->embedding_norm) graph.norm(kEmbeddingNormName, tokens);
  if (const auto inputs = spec.mixers<LayerInputSpec>(); !inputs.empty())
    add_layer_inputs(graph, tokens, std::ssize(inputs), inputs.front()->width);
}

// Returns the new stream.
int add_branch(Builder& graph, const BranchSpec& branch, int64_t block, const BlockNames& names) {
  graph.begin(Segment::Kind::kBranch, block);
  int output =
      std::visit([&](const auto& mixer) { return add_mixer(graph, mixer, names); }, branch.mixer);
  const std::string& later_norm = names.*kOutputNorms.at(branch.mixer.index());
  if (branch.output_norm) output = graph.norm(later_norm, output);
  const int sum = graph.node(op::Add(), {kStream, graph.scale(output, branch.factor)});
  if (branch.scales_stream)
    return graph.node(op::Scale{1, graph.layer(names.scalar, LayerKind::kScalar, {1})}, {sum});
  const auto& encoder = graph.spec().encoder;
  return encoder && encoder->post_norm ? graph.norm(later_norm, sum) : sum;
}

void add_logits(Builder& graph) {
  const ModelSpec& spec = graph.spec();
  graph.begin(Segment::Kind::kHead);
  // The head has no bias, so dividing its input divides the logits, which are far more.
  const int states = graph.scale(graph.norm(kFinalNormName, kStream), 1 / spec.logit_divisor);
  const int logits = graph.multiply(
      graph.layer(kHeadName, LayerKind::kHead, {spec.vocabulary, spec.width}), states);
  if (spec.logit_cap != 0) graph.node(op::SoftCap{spec.logit_cap}, {logits});
}

// Pooling comes between the segments, so any final norm ends the last branch, whose result is
// `stream`.
void add_encoder_head(Builder& graph, const EncoderSpec& encoder, int stream) {
  if (!encoder.post_norm) graph.norm(kFinalNormName, stream);
  graph.begin(Segment::Kind::kHead);
  int rows = kStream;
  for (size_t i = 0; i < encoder.dense.size(); ++i) {
    const auto& [width, activation, bias, norm] = encoder.dense[i];
    const std::string name = dense_name(encoder, i);
    rows = graph.multiply(graph.layer(name, LayerKind::kDense, {width, graph.width_of(rows)}, bias),
                          rows);
    using enum DenseSpec::Activation;
    if (activation != kNone) {
      rows = graph.node(activation == kTanh   ? Node::Op(op::SoftCap{1})
                        : activation == kRelu ? Node::Op(op::Rectify())
                                              : Node::Op(op::Activate{Activation::kGelu}),
                        {rows});
    }
    if (norm) rows = graph.norm(name + "_norm", rows);
  }
}

}  // namespace

Graph graph_of(const ModelSpec& spec) {
  spec.check();
  Builder builder(spec);
  add_embedding(builder);
  int stream = kStream;
  for (int64_t block = 0; block < spec.layers(); ++block) {
    const BlockNames names(block);
    for (const BranchSpec& branch : spec.blocks[block])
      stream = add_branch(builder, branch, block, names);
  }
  spec.encoder ? add_encoder_head(builder, *spec.encoder, stream) : add_logits(builder);
  Graph graph = builder.take();
  if (spec.tied_head) graph.layers.back().weight_name = graph.layers.front().weight_name;
  return graph;
}

std::vector<LayerSpec> layers_of(const ModelSpec& spec) { return graph_of(spec).layers; }

}  // namespace ingot::runtime
