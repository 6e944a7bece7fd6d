#include "runtime/model/transformer.h"

#include <algorithm>
#include <utility>

#include "core/arithmetic.h"
#include "core/error.h"
#include "core/hadamard.h"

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

void norm_each_head(Backend& backend, const NormWeights& weights, const Tensor& input,
                    const Tensor& output) {
  const Shape heads = {input.size() / weights.gain.size(), weights.gain.size()};
  Tensor normalized = output.reshaped(heads);
  backend.norm(weights, input.reshaped(heads), normalized);
}

void check_tokens(std::span<const int32_t> tokens, int64_t vocabulary) {
  require(!tokens.empty(), "there are no tokens to run");
  for (const int32_t token : tokens) {
    require(token >= 0 && token < vocabulary, "token {} is outside the vocabulary of {}", token,
            vocabulary);
  }
}

// Those of whole sequences, one after another.
std::vector<int32_t> positions_in(std::span<const int64_t> lengths) {
  std::vector<int32_t> positions;
  for (const int64_t length : lengths) {
    for (int32_t position = 0; position < length; ++position) positions.push_back(position);
  }
  return positions;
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

Transformer::Transformer(const ModelData& model, std::shared_ptr<Share> share)
    : share_(std::move(share)),
      spec_(share_ ? share_->info().spec : model.info.spec),
      rotary_(spec_.head_size, spec_.rope_theta, spec_.rope_scaling) {
  if (!share_) model.check();
  if (!share_ || share_->has_embedding()) {
    embedding_ = model.parameters.at(kEmbeddingName + ".weight");
    if (spec_.positions == Positions::kLearned)
      positions_ = model.parameters.at(kPositionsName + ".weight");
  }
  for (int64_t i = first_block(); i < first_block() + spec_.layers; ++i) {
    kv_types_.push_back(model.info.kv_type(i));
    blocks_.push_back(read_block(model, i));
  }
  final_norm_ = norm_weights(model, kFinalNormName);
  if (has_head()) head_ = linear_weights(model, kHeadName);
}

Transformer::Block Transformer::read_block(const ModelData& model, int64_t index) const {
  const BlockNames names(index);
  Block block = {.attention = spec_.attention(index - first_block()),
                 .attention_norm = norm_weights(model, names.attention_norm),
                 .query_norm = norm_weights(model, names.query_norm),
                 .key_norm = norm_weights(model, names.key_norm),
                 .mlp_norm = norm_weights(model, names.mlp_norm),
                 .query = linear_weights(model, names.query),
                 .key = linear_weights(model, names.key),
                 .value = linear_weights(model, names.value),
                 .attention_output = linear_weights(model, names.attention_output),
                 .gate = spec_.gated_mlp ? linear_weights(model, names.gate) : LinearWeights(),
                 .up = linear_weights(model, names.up),
                 .down = linear_weights(model, names.down)};
  share_input_scales(block.query, block.key);
  share_input_scales(block.query, block.value);
  share_input_scales(block.gate, block.up);
  return block;
}

void Transformer::Block::move_to(Device* device) {
  for (NormWeights* norm : {&attention_norm, &query_norm, &key_norm, &mlp_norm})
    *norm = norm->mirrored(device);
  for (LinearWeights* layer : linear_layers()) *layer = layer->mirrored(device);
}

void Transformer::reread_block(const ModelData& model, int64_t block, Device* device) {
  Block fresh = read_block(model, block);
  // The old one goes last, so that a device keeps the weights that have not changed.
  fresh.move_to(device);
  blocks_.at(block - first_block()) = std::move(fresh);
}

Transformer Transformer::with_flag(bool LinearWeights::* flag) const {
  Transformer changed = *this;
  for (Block& block : changed.blocks_) {
    for (LinearWeights* layer : block.linear_layers()) layer->*flag = true;
  }
  changed.head_.*flag = true;
  return changed;
}

Transformer Transformer::on(Device* device) const {
  if (device != nullptr && spec_.mlp_hadamard)
    fail(ErrorCode::kUnsupported, "SpinQuant's Hadamard transform runs only on the CPU");
  Transformer moved = *this;
  for (Weight* table : {&moved.embedding_, &moved.positions_}) *table = table->mirrored(device);
  for (Block& block : moved.blocks_) block.move_to(device);
  moved.final_norm_ = final_norm_.mirrored(device);
  moved.head_ = head_.mirrored(device);
  return moved;
}

void Transformer::check(std::span<const int32_t> tokens, int64_t held, int64_t capacity) const {
  check_tokens(tokens, spec_.vocabulary);
  if (std::ssize(tokens) > capacity - held) {
    fail(ErrorCode::kContextFull,
         "{} tokens do not fit: the context takes {}, and holds {} already", tokens.size(),
         capacity, held);
  }
}

int64_t Transformer::workspace_floats(int64_t rows) const {
  const int64_t widths = spec_.width + spec_.heads * spec_.head_size + spec_.mlp_width;
  return rows * (2 * widths + 3 * spec_.kv_heads * spec_.head_size) + 9 * kLine;
}

Transformer::Activations& Transformer::carve(Backend& backend, int64_t rows,
                                             Workspace& workspace) const {
  const int64_t query_width = spec_.heads * spec_.head_size;
  const int64_t key_width = spec_.kv_heads * spec_.head_size;
  const int64_t factor_width = spec_.gated_mlp ? spec_.mlp_width : 0;
  const int64_t rotation_width = spec_.positions == Positions::kRotary ? spec_.head_size : 0;
  const std::array sizes = {rows,         spec_.width,   query_width, key_width, spec_.mlp_width,
                            factor_width, rotation_width};
  const bool is_placed = workspace.storage_.device() == backend.device();
  if (is_placed && workspace.sizes_ == sizes) return workspace.activations_;

  const int64_t needed = workspace_floats(rows);
  if (workspace.storage_.size() < needed || !is_placed) {
    workspace.storage_ = Tensor::empty(DType::kF32, {needed}, backend.device());
  }
  int64_t used = 0;
  const auto next = [&](int64_t width) {
    if (width == 0) return Tensor();
    const int64_t first = round_up(used, kLine);
    used = first + rows * width;
    return workspace.storage_.slice_rows(first, rows * width).reshaped({rows, width});
  };
  workspace.activations_ = {
      next(spec_.width),
      next(spec_.width),
      next(query_width),
      next(key_width),
      next(key_width),
      next(query_width),
      next(spec_.mlp_width),
      next(factor_width),
      next(key_width),
      rotation_width > 0 ? Tensor::empty(DType::kF32, {rows, rotation_width}) : Tensor()};
  workspace.sizes_ = sizes;
  return workspace.activations_;
}

void Transformer::embed(Backend& backend, std::span<const int32_t> tokens,
                        std::span<const int32_t> positions, Activations& a) const {
  if (share_ && !share_->has_embedding()) return share_->take_stream(a.residual);
  backend.embed(embedding_, tokens, a.residual);
  if (spec_.positions == Positions::kLearned) {
    backend.embed(positions_, positions, a.branch);
    backend.add(a.residual, a.branch, a.residual);
  }
}

void Transformer::find_rotations(std::span<const int32_t> positions, Activations& a) const {
  if (a.rotations) rotary_.write(positions, a.rotations);
}

void Transformer::attend(Backend& backend, const Block& block, const Tensor& rotations,
                         std::span<const SequenceRows> sequences, Activations& a) const {
  // A norm cannot write over its input, and a.attended is free until the end.
  Tensor& queries = spec_.query_key_norm ? a.attended : a.queries;
  Tensor& keys = spec_.query_key_norm ? a.raw_keys : a.keys;
  backend.norm_and_linear(
      block.attention_norm, a.residual, a.branch,
      {{{&block.query, &queries}, {&block.key, &keys}, {&block.value, &a.values}}});
  if (spec_.query_key_norm) {
    norm_each_head(backend, block.query_norm, queries, a.queries);
    norm_each_head(backend, block.key_norm, keys, a.keys);
  }
  backend.rotate_and_attend(rotations, block.attention, a.queries, a.keys, a.values, sequences,
                            a.attended);
}

void Transformer::widen(Backend& backend, const Block& block, Activations& a) const {
  if (spec_.gated_mlp) {
    backend.norm_and_linear(block.mlp_norm, a.residual, a.branch,
                            {{{&block.gate, &a.inner}, {&block.up, &a.factor}}});
  } else {
    backend.norm_and_linear(block.mlp_norm, a.residual, a.branch, {{{&block.up, &a.inner}}});
  }
}

Tensor Transformer::down_input(Backend& backend, const Block& block, Activations& a) const {
  widen(backend, block, a);
  backend.activate(spec_.activation, a.inner, a.factor, a.inner);
  Tensor input = whole_input(block.down, a.inner);
  if (spec_.mlp_hadamard) hadamard_rows(input, backend.threads());
  return input;
}

void Transformer::finish_block(Backend& backend, const Block& block, Activations& a) const {
  if (spec_.mlp_hadamard || (share_ && !share_->has_whole_rows())) {
    const auto add_output = [&](const LinearWeights& layer, const Tensor& input) {
      share_ ? share_->multiply(backend, input, layer, a.branch)
             : backend.linear(input, {{{&layer, &a.branch}}});
      backend.add(a.residual, a.branch, a.residual);
    };
    add_output(block.attention_output, whole_input(block.attention_output, a.attended));
    return add_output(block.down, down_input(backend, block, a));
  }
  backend.linear_and_add(a.attended, block.attention_output, a.branch, a.residual);
  widen(backend, block, a);
  backend.activate_linear_and_add(spec_.activation, a.inner, a.factor, block.down, a.branch,
                                  a.residual);
}

const Tensor& Transformer::states(Backend& backend, std::span<const Continuation> batch,
                                  Workspace& workspace, std::optional<int64_t> last) const {
  require(!batch.empty(), "there are no sequences to run");
  std::vector<int32_t>& tokens = workspace.tokens_;
  std::vector<int32_t>& positions = workspace.positions_;
  std::vector<SequenceRows>& sequences = workspace.sequences_;
  tokens.clear();
  positions.clear();
  sequences.clear();
  for (const auto& [cache, added] : batch) {
    check(added, cache->length(), cache->capacity());
    auto position = static_cast<int32_t>(cache->length());
    sequences.push_back({nullptr, std::ssize(tokens), std::ssize(added), position});
    for (const int32_t token : added) {
      tokens.push_back(token);
      positions.push_back(position++);
    }
    cache->reserve(position, backend.device());
  }

  const int64_t rows = std::ssize(tokens);
  const int64_t wanted = has_head() ? last.value_or(rows) : rows;
  Activations& a = carve(backend, rows, workspace);
  Activations& ending = wanted == rows ? a : workspace.last_rows_;
  if (wanted != rows) {
    for (const auto part : {&Activations::residual, &Activations::branch, &Activations::attended,
                            &Activations::inner, &Activations::factor}) {
      ending.*part = a.*part ? (a.*part).slice_rows(rows - wanted, wanted) : Tensor();
    }
  }
  find_rotations(positions, a);
  Tensor on_device;
  if (backend.device() != nullptr) on_device = a.rotations.on(backend.device());
  const auto run = [&] {
    embed(backend, tokens, positions, a);
    for (size_t index = 0; index < blocks_.size(); ++index) {
      for (size_t i = 0; i < batch.size(); ++i)
        sequences[i].cache = &batch[i].cache->layers_.at(index);
      attend(backend, blocks_[index], on_device ? on_device : a.rotations, sequences, a);
      if (index + 1 < blocks_.size()) finish_block(backend, blocks_[index], a);
    }
    if (wanted == 0) return;
    finish_block(backend, blocks_.back(), ending);
    has_head() ? backend.norm(final_norm_, ending.residual, ending.branch)
               : share_->pass_stream(a.residual);
  };
  backend.run_together(std::cref(run));
  for (const auto& [cache, added] : batch) cache->length_ += std::ssize(added);
  return ending.branch;
}

Tensor Transformer::embed(Backend& backend, std::span<const int32_t> tokens,
                          std::span<const int64_t> lengths) const {
  check_tokens(tokens, spec_.vocabulary);
  const int64_t longest = std::ranges::max(lengths);
  require(longest <= spec_.max_positions, "this model takes at most {} tokens, not {}",
          spec_.max_positions, longest);
  const Shape shape = {std::ssize(tokens), spec_.width};
  Activations a = {Tensor::empty(DType::kF32, shape, backend.device()),
                   Tensor::empty(DType::kF32, shape, backend.device())};
  embed(backend, tokens, positions_in(lengths), a);
  return a.residual;
}

Tensor Transformer::stage_input(Backend& backend, int64_t index, Stage stage,
                                const Tensor& residual, std::span<const int64_t> lengths,
                                Workspace& workspace) const {
  const int64_t rows = residual.rows();
  Activations a = carve(backend, rows, workspace);
  a.residual = residual;
  if (stage == Stage::kHead) {
    backend.norm(final_norm_, residual, a.branch);
    return a.branch;
  }
  index -= first_block();
  const Block& block = blocks_.at(index);
  if (stage == Stage::kAttentionOutput) {
    std::vector<KvLayer> caches;
    caches.reserve(lengths.size());
    std::vector<SequenceRows> sequences;
    for (int64_t first = 0; const int64_t length : lengths) {
      caches.emplace_back(kv_types_[index], spec_.kv_heads, spec_.head_size, length,
                          backend.device());
      sequences.push_back({&caches.back(), first, length, 0});
      first += length;
    }
    find_rotations(positions_in(lengths), a);
    attend(backend, block, a.rotations.on(backend.device()), sequences, a);
    return whole_input(block.attention_output, a.attended);
  }
  if (stage == Stage::kMlpOutput) return down_input(backend, block, a);
  backend.norm(stage == Stage::kAttentionInput ? block.attention_norm : block.mlp_norm, residual,
               a.branch);
  return a.branch;
}

void Transformer::logits(Backend& backend, const Tensor& states, Tensor& logits) const {
  if (!has_head()) return;
  require(states.columns() == spec_.width && logits.rows() == states.rows() &&
              logits.columns() == spec_.vocabulary,
          "logits of {} x {} do not fit states of {} x {}", logits.rows(), logits.columns(),
          states.rows(), states.columns());
  share_ ? share_->multiply(backend, states, head_, logits)
         : backend.linear(states, {{{&head_, &logits}}});
}

}  // namespace ingot::runtime
