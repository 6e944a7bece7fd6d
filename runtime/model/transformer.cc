#include "runtime/model/transformer.h"

#include <algorithm>
#include <utility>

#include "core/arithmetic.h"
#include "core/error.h"
#include "runtime/model/adapter_weights.h"
#include "runtime/model/pass.h"

namespace ingot::runtime {
namespace {

constexpr int64_t kLine = 16;  // Floats in a cache line.

Tensor vector_or_none(const ModelData& model, const std::string& name) {
  const auto found = model.parameters.find(name);
  return found == model.parameters.end() ? Tensor() : found->second.dense()->to(DType::kF32);
}

NormWeights norm_weights(const ModelData& model, const std::string& name) {
  return {model.info.spec.norm, model.info.spec.norm_epsilon,
          vector_or_none(model, name + ".weight"), vector_or_none(model, name + ".bias")};
}

// A file stores them for each layer. As one tensor, they let a device round their input only once.
void share_input_scales(const LinearWeights& first, LinearWeights& other) {
  if (first.input_scales && other.input_scales && first.input_scales.device() == nullptr &&
      other.input_scales.device() == nullptr &&
      std::ranges::equal(first.input_scales.values(), other.input_scales.values())) {
    other.input_scales = first.input_scales;
  }
}

KvCache::Rules cache_rules_of(const ModelSpec& spec) {
  KvCache::Rules rules = {.is_recurrent = spec.is_recurrent()};
  for (const AttentionSpec* attention : spec.mixers<AttentionSpec>()) {
    if (attention->rope)
      rules.longest_short = std::min(rules.longest_short, attention->rope->scaling.longest_short());
    if (attention->window > 0 && (rules.window == 0 || attention->window < rules.window))
      rules.window = attention->window;
  }
  return rules;
}

void check_tokens(std::span<const int32_t> tokens, int64_t vocabulary) {
  require(!tokens.empty(), "there are no tokens to run");
  for (const int32_t token : tokens) {
    require(token >= 0 && token < vocabulary, "token {} is outside the vocabulary of {}", token,
            vocabulary);
  }
}

void check_lengths(std::span<const int64_t> lengths, int64_t most) {
  const int64_t longest = std::ranges::max(lengths);
  require(longest <= most, "this model takes at most {} tokens, not {}", most, longest);
}

}  // namespace

LinearWeights linear_weights(const ModelData& model, const std::string& name) {
  const bool tied = name == kHeadName && model.info.spec.tied_head;
  LinearWeights layer = {model.parameters.at((tied ? kEmbeddingName : name) + ".weight"),
                         vector_or_none(model, name + ".bias")};
  if (const auto found = model.activations.find(name); found != model.activations.end()) {
    layer.inputs = found->second.inputs;
    layer.outputs = found->second.outputs;
  }
  layer.input_scales = vector_or_none(model, name + ".input_scales");
  layer.fixed_order = !model.info.scheme.empty();
  layer.name = name;
  return layer;
}

Transformer::Transformer(const ModelData& model) : Transformer(model, nullptr) {}

Transformer::Transformer(const ModelData& model, std::shared_ptr<Shard> shard)
    : shard_(std::move(shard)),
      vocabulary_(model.info.spec.vocabulary),
      max_positions_(model.info.spec.max_positions),
      cache_rules_(cache_rules_of(model.info.spec)) {
  if (!shard_) model.check();
  if (const auto& encoder = model.info.spec.encoder)
    first_position_ = static_cast<int32_t>(encoder->first_position);
  program_ = std::make_shared<const Program>(
      with_scalars(shard_ ? shard_->graph() : graph_of(model.info.spec), model));
  for (const int64_t size : graph().bare_norms) {
    bare_norms_.push_back(
        {NormKind::kRms, model.info.spec.norm_epsilon, Tensor::empty(DType::kF32, {size})});
    std::ranges::fill(bare_norms_.back().gain.values(), 1.0f);
  }
  for (int64_t block = 0; block < model.info.spec.layers(); ++block)
    kv_types_.push_back(model.info.kv_type(block));
  layers_.resize(graph().layers.size());
  for (const Segment& segment : graph().segments) {
    for (const Node& node : segment.nodes) {
      if (node.layer() < 0) continue;
      const LayerSpec& spec = graph().layers[node.layer()];
      Layer& layer = layers_[node.layer()];
      if (spec.kind == LayerKind::kNorm) {
        layer = norm_weights(model, spec.name);
      } else if (node.is_recurrent() || node.is<op::AttendWithin>()) {
        const Tensor weight = vector_or_none(model, spec.weight_name);
        layer = RecurrentWeights{node.is<op::Convolve>() ? weight.transposed() : weight,
                                 vector_or_none(model, spec.name + ".bias")};
      } else if (!spec.multiplies() && spec.kind != LayerKind::kScalar) {
        // Gates are too small to gain from another order.
        layer.emplace<LinearWeights>(linear_weights(model, spec.name)).fixed_order = true;
      }
    }
  }
  for (const LinearGroup& group : graph().linear_groups()) {
    const LinearWeights first = linear_weights(model, group.names.front());
    for (size_t i = 0; i < group.nodes.size(); ++i) {
      LinearWeights layer = i == 0 ? first : linear_weights(model, group.names[i]);
      share_input_scales(first, layer);
      layers_[graph().segments[group.segment].nodes[group.nodes[i]].layer()] = std::move(layer);
    }
  }
}

Transformer Transformer::with_flag(bool LinearWeights::* flag) const {
  Transformer changed = *this;
  for (Layer& layer : changed.layers_) {
    if (auto* linear = std::get_if<LinearWeights>(&layer)) linear->*flag = true;
  }
  return changed;
}

Transformer Transformer::on(Device* device) const {
  if (device != nullptr && !graph().all<op::Hadamard>().empty())
    fail(ErrorCode::kUnsupported, "SpinQuant's Hadamard transform runs only on the CPU");
  if (device != nullptr && !graph().has_logits())
    fail(ErrorCode::kUnsupported, "encoders run only on the CPU");
  Transformer moved = *this;
  for (Layer& layer : moved.layers_)
    std::visit([&](auto& weights) { weights = weights.mirrored(device); }, layer);
  for (NormWeights& norm : moved.bare_norms_) norm = norm.mirrored(device);
  if (adapter_ && device != nullptr)
    moved.adapter_ = std::make_shared<const AdapterWeights>(adapter_->mirrored(device));
  return moved;
}

Transformer Transformer::with_adapter(const AdapterData& adapter) const {
  Transformer adapted = *this;
  adapted.adapter_ = std::make_shared<const AdapterWeights>(adapter, graph());
  return adapted;
}

KvCache Transformer::make_cache(int64_t capacity, std::optional<DType> type) const {
  require(capacity >= 1 && capacity <= max_positions_,
          "this model takes a context of 1 to {} tokens, not {}", max_positions_, capacity);
  std::vector<KvCache::Layout> layouts;
  for (size_t segment = 0; segment < graph().segments.size(); ++segment) {
    for (const auto& [node, state] : program_->routines[segment].stateful_nodes) {
      if (state == layouts.size())
        layouts.push_back(layout_of(graph().segments[segment], node, type));
    }
  }
  return {std::move(layouts), capacity, cache_rules_, adapter_};
}

KvCache::Layout Transformer::layout_of(const Segment& segment, int node,
                                       std::optional<DType> type) const {
  if (const auto* attend = std::get_if<op::Attend>(&segment.nodes[node].op))
    return {type.value_or(kv_types_[attend->block]), attend->shape};
  return {.state = graph().state_shape(segment.nodes[node])};
}

void Transformer::check(std::span<const int32_t> tokens, int64_t held, int64_t capacity) const {
  check_tokens(tokens, vocabulary_);
  if (std::ssize(tokens) > capacity - held) {
    fail(ErrorCode::kContextFull,
         "{} tokens do not fit: the context takes {}, and holds {} already", tokens.size(),
         capacity, held);
  }
}

int64_t Transformer::workspace_floats(int64_t rows) const {
  int64_t floats = 0;
  for (const int64_t width : program_->buffer_widths) floats += round_up(rows * width, kLine);
  return floats;
}

void Transformer::allocate(Backend& backend, int64_t rows, Workspace& workspace) const {
  const bool is_placed = workspace.storage_.device() == backend.device();
  if (is_placed && workspace.program_ == program_ && workspace.rows_ == rows) return;
  workspace.program_ = nullptr;  // Until all is done, since an allocation may fail.
  workspace.views_.clear();
  workspace.last_views_.clear();
  workspace.rotations_.clear();
  if (const int64_t needed = workspace_floats(rows);
      workspace.storage_.size() < needed || !is_placed)
    workspace.storage_ = Tensor::empty(DType::kF32, {needed}, backend.device());
  const std::vector<int64_t>& widths = program_->buffer_widths;
  for (const auto& [buffer, columns] : program_->views) {
    int64_t first = 0;
    for (int earlier = 0; earlier < buffer; ++earlier)
      first += round_up(rows * widths[earlier], kLine);
    const int64_t size = rows * widths[buffer];
    workspace.views_.push_back(
        workspace.storage_.slice_rows(first, size).reshaped({size / columns, columns}));
  }
  for (const Rope& rope : graph().ropes)
    workspace.rotations_.push_back(Tensor::empty(DType::kF32, {rows, rope.rotated()}));
  workspace.program_ = program_;
  workspace.rows_ = rows;
}

const Tensor& Transformer::states(Backend& backend, std::span<const Continuation> batch,
                                  Workspace& workspace, std::optional<int64_t> last) const {
  require(!batch.empty(), "there are no sequences to run");
  workspace.tokens_.clear();
  workspace.positions_.clear();
  workspace.lengths_.clear();
  workspace.adapted_.clear();
  for (const auto& [cache, added] : batch) {
    check(added, cache->length(), cache->capacity());
    if (const AdapterWeights* adapter = cache->adapter_.get()) {
      std::vector<Workspace::AdaptedRows>& runs = workspace.adapted_;
      const int64_t first = std::ssize(workspace.tokens_);
      if (runs.empty() || runs.back().adapter != adapter || runs.back().end != first)
        runs.push_back({adapter, first, first});
      runs.back().end += std::ssize(added);
    }
    auto position = static_cast<int32_t>(cache->length());
    for (const int32_t token : added) {
      workspace.tokens_.push_back(token);
      workspace.positions_.push_back(position++);
    }
    workspace.lengths_.resize(workspace.tokens_.size(), static_cast<int32_t>(cache->expected_));
  }

  const int64_t rows = std::ssize(workspace.tokens_);
  const int64_t wanted = has_head() ? last.value_or(rows) : rows;
  allocate(backend, rows, workspace);
  workspace.last_views_.clear();
  for (size_t i = 0; wanted != rows && i < workspace.views_.size(); ++i) {
    const int64_t each = workspace.views_[i].rows() / rows;
    workspace.last_views_.push_back(
        workspace.views_[i].slice_rows((rows - wanted) * each, wanted * each));
  }
  Pass pass(*this, backend, workspace);
  pass.find_rotations();
  try {
    for (const auto& [cache, added] : batch) cache->begin_pass(std::ssize(added), backend.device());
    const auto run = [&] { run_segments(pass, batch, workspace, wanted); };
    backend.run_together(std::cref(run));
  } catch (...) {
    for (const auto& [cache, added] : batch) cache->abandon_pass();
    throw;
  }
  for (const auto& [cache, added] : batch) cache->end_pass(std::ssize(added));
  return pass.result(static_cast<int>(graph().segments.size()) - 1,
                     program_->routines.back().steps.back().end - 1);
}

void Transformer::run_segments(Pass& pass, std::span<const Continuation> batch,
                               Workspace& workspace, int64_t wanted) const {
  if (graph().segments.front().kind != Segment::Kind::kEmbedding)
    shard_->take_streams(workspace.views_);
  for (int segment = 0; segment < std::ssize(graph().segments); ++segment) {
    int next = 0;
    for (const auto& [stateful, state] : program_->routines[segment].stateful_nodes) {
      pass.run_up_to_state(segment, next, stateful, batch, state);
      next = stateful + 1;
      // Once the last state is up to date, the other tokens have done all that they are needed for.
      if (state + 1 == batch.front().cache->layouts_.size() && wanted != workspace.rows_) {
        if (wanted == 0) return;
        pass.keep_last_rows();
      }
    }
    pass.run(segment, next);
  }
  if (!has_head()) shard_->pass_streams(workspace.views_);
}

void Transformer::logits(Backend& backend, const Tensor& states, Tensor& logits) const {
  if (!has_head()) return;
  const auto& head = std::get<LinearWeights>(layers_.back());
  require(states.columns() == head.weight.columns() && logits.rows() == states.rows() &&
              logits.columns() == vocabulary_,
          "logits of {} x {} do not fit states of {} x {}", logits.rows(), logits.columns(),
          states.rows(), states.columns());
  shard_ ? shard_->multiply(backend, states, head, logits)
         : backend.linear(states, {{{&head, &logits}}});
  if (program_->logit_cap != 0) backend.soft_cap(program_->logit_cap, logits);
}

void Transformer::allocate_around(Backend& backend, const Streams& streams,
                                  std::span<const int64_t> lengths, Workspace& workspace) const {
  allocate(backend, streams.front().rows(), workspace);
  std::ranges::copy(streams, workspace.views_.begin());
  workspace.program_ = nullptr;  // So that the next pass does not take those for its own.
  lay_out(lengths, workspace);
}

void Transformer::lay_out(std::span<const int64_t> lengths, Workspace& workspace) const {
  workspace.positions_.clear();
  workspace.lengths_.clear();
  workspace.adapted_.clear();
  for (const int64_t length : lengths) {
    for (int32_t position = 0; position < length; ++position)
      workspace.positions_.push_back(first_position_ + position);
    workspace.lengths_.resize(workspace.positions_.size(), static_cast<int32_t>(length));
  }
  workspace.types_.assign(workspace.positions_.size(), 0);
  workspace.text_lengths_.assign(lengths.begin(), lengths.end());
}

const Tensor& Transformer::encode(Backend& backend, std::span<const int32_t> tokens,
                                  std::span<const int32_t> types, std::span<const int64_t> lengths,
                                  Workspace& workspace) const {
  check(tokens, 0, INT64_MAX);
  check_lengths(lengths, max_positions_);
  allocate(backend, std::ssize(tokens), workspace);
  lay_out(lengths, workspace);
  workspace.tokens_.assign(tokens.begin(), tokens.end());
  workspace.types_.assign(types.begin(), types.end());
  Pass pass(*this, backend, workspace);
  pass.find_rotations();
  for (int segment = 0; segment + 1 < std::ssize(graph().segments); ++segment) pass.run(segment);
  return workspace.views_.front();
}

const Tensor& Transformer::run_head(Backend& backend, const Tensor& rows,
                                    Workspace& workspace) const {
  allocate(backend, rows.rows(), workspace);
  rows.copy_to(workspace.views_.front());
  const int head = static_cast<int>(graph().segments.size()) - 1;
  Pass pass(*this, backend, workspace);
  pass.run(head);
  return pass.result(head, static_cast<int>(graph().segments.back().nodes.size()) - 1);
}

Streams Transformer::embed(Backend& backend, std::span<const int32_t> tokens,
                           std::span<const int64_t> lengths, Workspace& workspace,
                           std::span<const int32_t> types) const {
  check_tokens(tokens, vocabulary_);
  check_lengths(lengths, max_positions_);
  Streams streams;
  for (const int64_t width : graph().stream_widths)
    streams.push_back(Tensor::empty(DType::kF32, {std::ssize(tokens), width}, backend.device()));
  if (graph().segments.front().kind != Segment::Kind::kEmbedding) {
    shard_->take_streams(streams);
    return streams;
  }
  allocate_around(backend, streams, lengths, workspace);
  workspace.tokens_.assign(tokens.begin(), tokens.end());
  if (!types.empty()) workspace.types_.assign(types.begin(), types.end());
  Pass(*this, backend, workspace).run(0);
  return streams;
}

Tensor Transformer::input_of(Backend& backend, const LinearGroup& group, const Streams& streams,
                             std::span<const int64_t> lengths, Workspace& workspace) const {
  allocate_around(backend, streams, lengths, workspace);
  const Segment& segment = graph().segments[group.segment];
  const int end = group.nodes.front();
  Pass pass(*this, backend, workspace);
  if (std::ranges::any_of(std::span(segment.nodes).first(end), &Node::is<op::Rotate>))
    pass.find_rotations();
  int next = 0;
  for (const auto& [stateful, state] : program_->routines[group.segment].stateful_nodes) {
    if (stateful >= end) break;
    std::vector<KvCache> caches;
    std::vector<Continuation> batch;
    caches.reserve(lengths.size());
    // Only the number of a sequence's tokens counts here, so its positions stand for them.
    for (std::span<const int32_t> rest = workspace.positions_; const int64_t length : lengths) {
      caches
          .emplace_back(std::vector{layout_of(segment, stateful, std::nullopt)}, length,
                        cache_rules_)
          .begin_pass(length, backend.device());
      batch.push_back({&caches.back(), rest.first(length)});
      rest = rest.subspan(length);
    }
    pass.run_up_to_state(group.segment, next, stateful, batch, 0);
    next = stateful + 1;
  }
  pass.run(group.segment, next, end);
  return pass.result(group.segment, segment.nodes[end].inputs.front());
}

void Transformer::finish_branch(Backend& backend, const LinearGroup& group,
                                Workspace& workspace) const {
  Pass(*this, backend, workspace).run(group.segment, group.nodes.front());
}

}  // namespace ingot::runtime
