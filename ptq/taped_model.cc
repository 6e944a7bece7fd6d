#include "ptq/taped_model.h"

#include <algorithm>
#include <array>
#include <concepts>
#include <string>
#include <utility>

#include "core/autograd/encoder_ops.h"
#include "core/autograd/ops.h"
#include "core/error.h"
#include "ptq/taped_pooling.h"

namespace ingot::ptq {

namespace op = runtime::op;

// Puts segments on a tape, for whole sequences of `lengths`. It outlives the forward pass
// if blocks are recomputed.
class TapedModel::Pass {
 public:
  Pass(TapedModel& model, const runtime::ModelInfo& info, std::span<const int32_t> tokens,
       const std::vector<int64_t>& lengths, Device* device, std::span<const int32_t> types = {})
      : model_(model),
        info_(info),
        tokens_(tokens.begin(), tokens.end()),
        types_(types.begin(), types.end()),
        lengths_(lengths) {
    types_.resize(tokens.size());
    const auto first =
        static_cast<int32_t>(info.spec.encoder ? info.spec.encoder->first_position : 0);
    const int64_t limit = info.spec.max_positions;
    std::vector<int32_t> totals;  // The length of each token's sequence.
    for (const int64_t length : lengths) {
      require(length >= 1 && length <= limit,
              "this model takes a context of 1 to {} tokens, not {}", limit, length);
      for (int32_t position = 0; position < length; ++position)
        positions_.push_back(first + position);
      totals.resize(positions_.size(), static_cast<int32_t>(length));
    }
    if (positions_.empty()) return;
    for (const runtime::Rope& rope : model.graph_.ropes) {
      rotations_.push_back(
          rotary_rotations(positions_, rope.rotated(), rope.spec.theta, rope.spec.scaling, totals)
              .on(device));
    }
  }

  // Returns the residual stream, which is the first of `streams`. Any others that are made join
  // those.
  Variable run(Tape& tape, std::span<const runtime::Segment> segments,
               std::vector<Variable>& streams) const {
    for (const runtime::Segment& segment : segments) {
      const std::vector<int> last_readers = segment.last_readers();
      std::vector<Variable> values = {streams.front()};
      for (int index = 1; index < std::ssize(segment.nodes); ++index) {
        const runtime::Node& node = segment.nodes[index];
        Call call = {tape, streams};
        // A value goes after its last use, unless the tape has kept it for a gradient.
        for (size_t i = 0; const int input : node.inputs)
          call.inputs.at(i++) =
              last_readers[input] == index ? std::exchange(values[input], {}) : values[input];
        values.push_back(std::visit([&](const auto& op) { return apply(op, call); }, node.op));
      }
      streams.front() = values.back();
    }
    return streams.front();
  }
  Variable run(Tape& tape, std::span<const runtime::Segment> segments,
               std::vector<Variable>&& streams) const {
    return run(tape, segments, streams);
  }

 private:
  struct Call {
    Tape& tape;
    std::vector<Variable>& streams;
    std::array<Variable, 3> inputs;
  };

  static Variable apply(const op::Stream& stream, const Call& call) {
    return call.streams[stream.index];
  }
  static Variable apply(const op::Keep& keep, const Call& call) {
    if (keep.index > 0) call.streams.push_back(call.inputs[0]);
    return call.inputs[0];
  }
  Variable read_constant(const Weight& table, Tape& tape) const {
    Tensor rows = Tensor::empty(DType::kF32, {std::ssize(tokens_), table.columns()});
    for (int64_t i = 0; i < rows.rows(); ++i) table.read_rows(tokens_[i], 1, rows.row(i));
    if (table.dense() != nullptr) table.dense()->release_pages();
    const Variable result(rows.on(tape.backend().forward().device()),
                          model_.watched_rows_ != nullptr);
    if (model_.watched_rows_ != nullptr) *model_.watched_rows_ = result;
    return result;
  }
  Variable apply(const op::Embed& embed, const Call& call) const {
    // The embedding, which comes first, has checked the tokens.
    const runtime::LayerSpec& spec = model_.graph_.layers[embed.layer];
    if (spec.kind == runtime::LayerKind::kLayerTable)
      return read_constant(model_.constants_.at(spec.weight_name), call.tape);
    const Layer& layer = model_.layers_[embed.layer];
    if (const auto* table = std::get_if<Plain>(&layer)) {
      return ops::embed(call.tape, table->weight, table->weight.value(),
                        spec.kind == runtime::LayerKind::kTypes ? types_ : positions_);
    }
    return std::get<std::unique_ptr<Embedding>>(layer)->forward(call.tape, tokens_);
  }
  Variable apply(const op::Norm& norm, const Call& call) const {
    return apply(std::get<Norm>(model_.layers_[norm.layer]), call);
  }
  Variable apply(const op::BareNorm& norm, const Call& call) const {
    Tensor ones = Tensor::empty(DType::kF32, {model_.graph_.bare_norms[norm.index]});
    std::ranges::fill(ones.values(), 1.0f);
    const Variable gain(ones.on(call.tape.backend().forward().device()));
    return apply(Norm{NormKind::kRms, info_.spec.norm_epsilon, gain}, call);
  }
  static Variable apply(const op::SoftCap& cap, const Call& call) {
    return ops::soft_cap(call.tape, call.inputs[0], cap.limit);
  }
  static Variable apply(const Norm& norm, const Call& call) {
    const Tensor& input = call.inputs[0].value();
    const int64_t size = norm.gain.value().size();
    if (size == input.columns()) return norm.forward(call.tape, call.inputs[0]);
    const Variable heads = ops::reshape(call.tape, call.inputs[0], {input.size() / size, size});
    return ops::reshape(call.tape, norm.forward(call.tape, heads), input.shape());
  }
  Variable apply(const op::Linear& linear, const Call& call) const {
    const Layer& layer = model_.layers_[linear.layer];
    // This product sums in the order that ships.
    if (const auto* gates = std::get_if<Plain>(&layer)) {
      return ops::quantized_linear(call.tape, call.inputs[0], gates->weight, gates->bias,
                                   gates->weight.value(), std::nullopt);
    }
    return std::get<std::unique_ptr<Linear>>(layer)->forward(call.tape, call.inputs[0]);
  }
  Variable apply(const op::Convolve& convolve, const Call& call) const {
    const auto& [weight, bias] = std::get<Plain>(model_.layers_[convolve.layer]);
    return ops::convolve(call.tape, lengths_, call.inputs[0], weight, bias);
  }
  Variable apply(const op::Delta& delta, const Call& call) const {
    const auto& [log_rates, step_biases] = std::get<Plain>(model_.layers_[delta.layer]);
    const auto& [heads, strengths, steps] = call.inputs;
    return ops::delta_rule(call.tape, delta.shape, lengths_,
                           {heads, strengths, steps, log_rates, step_biases});
  }
  static Variable apply(const op::Slice& slice, const Call& call) {
    return ops::slice(call.tape, call.inputs[0], slice.columns);
  }
  static Variable apply(const op::Gate& gate, const Call& call) {
    return ops::gate(call.tape, gate.gating, call.inputs[0], call.inputs[1]);
  }
  Variable apply(const op::Rotate& rotate, const Call& call) const {
    return ops::rotate(call.tape, call.inputs[0], model_.graph_.ropes[rotate.rope].head_size,
                       rotations_[rotate.rope]);
  }
  Variable apply(const op::Attend& attend, const Call& call) const {
    const DType shipped = info_.kv_type(attend.block);
    const DType type = call.tape.is_quantizing() || shipped == DType::kF32 ? shipped : DType::kF16;
    const auto& [queries, keys, values] = call.inputs;
    return ops::attention(call.tape, attend.shape, lengths_, type, queries, keys, values);
  }
  Variable apply(const op::AttendWithin& attend, const Call& call) const {
    const Tensor bias =
        attend.layer < 0
            ? Tensor()
            : *model_.constants_.at(model_.graph_.layers[attend.layer].weight_name).dense();
    const auto& [queries, keys, values] = call.inputs;
    return ops::attention_within(call.tape, attend.shape, lengths_, bias, queries, keys, values);
  }
  static Variable apply(const op::Rectify& /*rectify*/, const Call& call) {
    return ops::rectify(call.tape, call.inputs[0]);
  }
  static Variable apply(const op::Activate& activate, const Call& call) {
    return ops::activate(call.tape, activate.activation, call.inputs[0], call.inputs[1]);
  }
  static Variable apply(const op::Scale& scale, const Call& call) {
    return ops::scale(call.tape, call.inputs[0], scale.factor);
  }
  static Variable apply(const op::Add& /*add*/, const Call& call) {
    return ops::add(call.tape, call.inputs[0], call.inputs[1]);
  }
  // The constructor has refused a model with the first, and only a shard's graph has the second.
  template <class Op>
    requires std::same_as<Op, op::Hadamard> || std::same_as<Op, op::Gather>
  static Variable apply(const Op& /*op*/, const Call& /*call*/) {
    fail(ErrorCode::kUnsupported, "the model has an operation without a gradient");
  }

  TapedModel& model_;
  const runtime::ModelInfo& info_;
  std::vector<int32_t> tokens_;
  std::vector<int32_t> types_;
  std::vector<int64_t> lengths_;
  std::vector<int32_t> positions_;
  std::vector<Tensor> rotations_;  // For each of the graph's ropes.
};

bool has_gradients(const runtime::ModelSpec& spec) {
  return runtime::graph_of(spec).all<op::Hadamard>().empty();
}

void check_trainable(const runtime::ModelSpec& spec) {
  if (!has_gradients(spec))
    fail(ErrorCode::kUnsupported, "a model with SpinQuant's Hadamard transform cannot be trained");
}

bool never_trains(const runtime::ModelSpec& spec, std::string_view name) {
  return spec.encoder && name.starts_with(runtime::kEmbeddingName);
}

TapedModel::TapedModel(const runtime::ModelData& model, bool freezes_matrices) {
  const runtime::ModelSpec& spec = model.info.spec;
  model.check();
  graph_ = runtime::with_scalars(runtime::graph_of(spec), model);
  model.verify();
  check_trainable(spec);
  const auto parameter = [&](const std::string& name, bool is_frozen = false) {
    const auto found = model.parameters.find(name);
    if (found == model.parameters.end()) return Variable();
    require(found->second.dense() != nullptr,
            "the model is quantized already; start from the float model");
    const Tensor& stored = *found->second.dense();
    Variable variable = is_frozen ? Variable(stored) : Variable::parameter(stored);
    stored.release_pages();
    return variable;
  };
  for (const runtime::LayerSpec& layer : graph_.layers) {
    const bool is_matrix = layer.takes_grid();
    if (layer.kind == runtime::LayerKind::kLayerTable ||
        layer.kind == runtime::LayerKind::kScalar ||
        layer.kind == runtime::LayerKind::kDistanceBias) {
      const Weight& stored = model.parameters.at(layer.weight_name);
      constants_[layer.weight_name] = is_matrix ? stored : Weight(stored.dense()->to(DType::kF32));
      layers_.emplace_back(Plain());
      continue;
    }
    const bool is_frozen = is_matrix && (freezes_matrices || never_trains(spec, layer.name));
    const Variable weight = layer.kind == runtime::LayerKind::kHead && spec.tied_head
                                ? std::get<std::unique_ptr<Embedding>>(layers_.front())->weight()
                                : parameter(layer.weight_name, is_frozen);
    const Variable bias = parameter(layer.name + ".bias");
    if (layer.multiplies()) {
      layers_.emplace_back(std::make_unique<Linear>(weight, bias));
    } else if (is_matrix) {
      layers_.emplace_back(std::make_unique<Embedding>(weight));
    } else if (layer.kind == runtime::LayerKind::kNorm) {
      layers_.emplace_back(Norm{spec.norm, spec.norm_epsilon, weight, bias});
    } else {
      layers_.emplace_back(Plain{weight, bias});
    }
  }
}

void TapedModel::visit(ModuleVisitor& visitor) {
  for (size_t i = 0; i < layers_.size(); ++i) {
    const std::string& name = graph_.layers[i].name;
    Layer* layer = &layers_[i];
    if (auto* linear = std::get_if<std::unique_ptr<Linear>>(layer)) visitor.linear(name, *linear);
    if (auto* table = std::get_if<std::unique_ptr<Embedding>>(layer))
      visitor.embedding(name, *table);
    if (const auto* norm = std::get_if<Norm>(layer)) norm->visit(name, visitor);
    if (const auto* plain = std::get_if<Plain>(layer)) {
      visitor.parameter(name + ".weight", plain->weight);
      visitor.parameter(name + ".bias", plain->bias);
    }
  }
}

Variable TapedModel::logits(Tape& tape, const runtime::ModelInfo& info,
                            std::span<const int32_t> tokens, const std::vector<int64_t>& lengths,
                            std::span<const int32_t> scored_rows) {
  return head(tape, info, stream(tape, info, tokens, lengths, scored_rows));
}

Variable TapedModel::head(Tape& tape, const runtime::ModelInfo& info, const Variable& stream) {
  return Pass(*this, info, {}, {}, nullptr).run(tape, std::span(graph_.segments).last(1), {stream});
}

Variable TapedModel::branch(Tape& tape, const runtime::ModelInfo& info, int segment,
                            std::span<const Tensor> streams, const std::vector<int64_t>& lengths) {
  return Pass(*this, info, {}, lengths, tape.backend().forward().device())
      .run(tape, std::span(graph_.segments).subspan(segment, 1),
           std::vector<Variable>(streams.begin(), streams.end()));
}

Variable TapedModel::stream(Tape& tape, const runtime::ModelInfo& info,
                            std::span<const int32_t> tokens, const std::vector<int64_t>& lengths,
                            std::span<const int32_t> scored_rows) {
  info.spec.check_task(runtime::Task::kGenerate);
  Variable stream =
      run_blocks(tape, std::make_shared<const Pass>(*this, info, tokens, lengths,
                                                    tape.backend().forward().device()));
  if (!scored_rows.empty() && scored_rows.size() < tokens.size())
    stream = ops::embed(tape, stream, stream.value(), scored_rows);
  return stream;
}

TapedModel::Encoded TapedModel::encode(Tape& tape, const runtime::ModelInfo& info,
                                       const runtime::TextBatch& texts) {
  require(info.spec.encoder.has_value(), "this model is no encoder");
  const Variable states = run_blocks(
      tape,
      std::make_shared<const Pass>(*this, info, texts.tokens, texts.lengths, nullptr, texts.types));
  return {states, head(tape, info,
                       taped_pool(tape, info.spec.encoder.value().pooling, states, texts.lengths,
                                  texts.skipped))};
}

Variable TapedModel::run_blocks(Tape& tape, const std::shared_ptr<const Pass>& pass) const {
  const std::span<const runtime::Segment> segments = graph_.segments;
  std::vector<Variable> streams(1);
  pass->run(tape, segments.first(1), streams);
  for (size_t first = 1, end = 1; first + 1 < segments.size(); first = end) {
    while (end + 1 < segments.size() && segments[end].block == segments[first].block) ++end;
    const auto branches = segments.subspan(first, end - first);
    // What is recomputed can have only one result.
    if (!recomputes_ || std::ranges::any_of(branches, &runtime::Segment::keeps_streams)) {
      pass->run(tape, branches, streams);
      continue;
    }
    streams.front() = tape.recompute(streams.front(), [=](Tape& on, const Variable& input) {
      std::vector<Variable> own = streams;
      own.front() = input;
      return pass->run(on, branches, own);
    });
  }
  return std::move(streams.front());
}

}  // namespace ingot::ptq
