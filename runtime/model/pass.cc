#include "runtime/model/pass.h"

#include <algorithm>
#include <array>

#include "core/hadamard.h"
#include "runtime/model/adapter_weights.h"

namespace ingot::runtime {

Transformer::Pass::Pass(const Transformer& model, Backend& backend, Workspace& workspace)
    : model_(model),
      program_(*model.program_),
      backend_(backend),
      workspace_(workspace),
      views_(workspace.views_) {}

void Transformer::Pass::find_rotations() {
  for (size_t i = 0; i < program_.rotations.size(); ++i) {
    Tensor& rotations = workspace_.rotations_[i];
    program_.rotations[i].write(workspace_.positions_, workspace_.lengths_, rotations);
    if (backend_.device() != nullptr) own_rotations_.push_back(rotations.on(backend_.device()));
  }
}

void Transformer::Pass::keep_last_rows() {
  if (skipped_ > 0) return;
  views_ = workspace_.last_views_;
  skipped_ = workspace_.rows_ - views_.front().rows();
  if (own_rotations_.empty()) own_rotations_ = workspace_.rotations_;
  for (Tensor& rotations : own_rotations_)
    rotations = rotations.slice_rows(skipped_, rotations.rows() - skipped_);
}

void Transformer::Pass::run(int segment, int first, int end) {
  segment_ = segment;
  for (const Program::Step& step : program_.routines[segment].steps) {
    at_ = std::max(first, step.first);
    if (step.fusion != Program::Fusion::kNone && first <= step.first && step.end <= end &&
        !is_adapted(step)) {
      run_fused(step);
      continue;
    }
    for (; at_ < std::min(end, step.end); ++at_)
      std::visit([this](const auto& op) { apply(op); }, node().op);
  }
}

void Transformer::Pass::run_up_to_state(int segment, int first, int stateful,
                                        std::span<const Continuation> batch, size_t state) {
  std::vector<SequenceRows>& sequences = workspace_.sequences_;
  sequences.clear();
  bool stops_at_a_mark = false;
  for (int64_t row = -skipped_; const auto& [cache, added] : batch) {
    SequenceRows own = cache->rows_for(state, row, std::ssize(added));
    stops_at_a_mark = stops_at_a_mark || cache->stops_at_mark(state);
    row += std::ssize(added);
    // Rows are skipped only where an earlier block has stored their keys and values.
    if (own.first_row < 0) own = {own.cache, 0, row, own.first_position - own.first_row};
    if (row > 0) sequences.push_back(own);
  }
  run(segment, first, stateful + 1);
  if (!stops_at_a_mark) return;
  for (size_t i = 0; i < batch.size(); ++i) {
    if (batch[i].cache->stops_at_mark(state)) batch[i].cache->keep_at_mark(state);
    SequenceRows& rest = sequences[i];
    rest.first_row += rest.rows;
    rest.first_position += rest.rows;
    rest.rows = std::ssize(batch[i].tokens) - rest.rows;
  }
  run(segment, stateful, stateful + 1);
}

void Transformer::Pass::run_fused(const Program::Step& step) {
  switch (step.fusion) {
    case Program::Fusion::kNone:
      return;
    case Program::Fusion::kLinear:
    case Program::Fusion::kNormAndLinear: {
      std::array<Projection, Program::kMostProjections> projections = {};
      const int norms = step.fusion == Program::Fusion::kLinear ? 0 : 1;
      const int count = step.end - step.first - norms;
      for (int i = 0; i < count; ++i)
        projections[i] = {&weights<LinearWeights>(i + norms), &output(i + norms)};
      if (norms == 0) return backend_.linear(input(0), std::span(projections).first(count));
      return backend_.norm_and_linear(weights<NormWeights>(), input(0), output(),
                                      std::span(projections).first(count));
    }
    case Program::Fusion::kRotateAndAttend:
      return backend_.rotate_and_attend(rotations(), std::get<op::Attend>(node(2).op).shape,
                                        output(0), output(1), input(2, 2), workspace_.sequences_,
                                        output(2));
    case Program::Fusion::kLinearAndAdd:
      return backend_.linear_and_add(input(0), weights<LinearWeights>(), output(), output(1));
    case Program::Fusion::kActivateLinearAndAdd:
      return backend_.activate_linear_and_add(std::get<op::Activate>(node().op).activation,
                                              input(0), input(1), weights<LinearWeights>(1),
                                              output(1), output(2));
  }
}

bool Transformer::Pass::is_adapted(const Program::Step& step) const {
  for (const Workspace::AdaptedRows& run : workspace_.adapted_) {
    for (int ahead = 0; ahead < step.end - step.first; ++ahead) {
      if (run.adapter->pairs.contains(node(ahead).layer())) return true;
    }
  }
  return false;
}

void Transformer::Pass::add_adapters(int layer) {
  const auto product = [&](const Tensor& factor, const LinearWeights& weights, Tensor& storage) {
    const int64_t size = factor.rows() * weights.weight.rows();
    if (storage.size() < size || storage.device() != backend_.device())
      storage = Tensor::empty(DType::kF32, {size}, backend_.device());
    Tensor result = storage.slice_rows(0, size).reshaped({factor.rows(), weights.weight.rows()});
    backend_.linear(factor, {{{&weights, &result}}});
    return result;
  };
  auto& [thin, wide] = workspace_.adapter_products_;
  for (const Workspace::AdaptedRows& run : workspace_.adapted_) {
    const auto found = run.adapter->pairs.find(layer);
    if (found == run.adapter->pairs.end() || run.end <= skipped_) continue;
    const int64_t first = std::max(run.first, skipped_) - skipped_;
    const int64_t count = run.end - skipped_ - first;
    const auto& [down, up] = found->second;
    Tensor total = output().slice_rows(first, count);
    backend_.add(total, product(product(input(0).slice_rows(first, count), down, thin), up, wide),
                 total);
  }
}

void Transformer::Pass::apply(const op::Keep& /*keep*/) {
  if (&input(0) != &output()) backend_.slice({0, node().width, node().width}, input(0), output());
}

void Transformer::Pass::apply(const op::BareNorm& norm) {
  backend_.norm(model_.bare_norms_[norm.index], input(0), output());
}

void Transformer::Pass::apply(const op::Embed& embed) {
  const LayerKind kind = program_.graph.layers[embed.layer].kind;
  backend_.embed(weights<LinearWeights>().weight,
                 kind == LayerKind::kPositions ? workspace_.positions_
                 : kind == LayerKind::kTypes   ? workspace_.types_
                                               : workspace_.tokens_,
                 output());
}

void Transformer::Pass::apply(const op::Norm& /*norm*/) {
  backend_.norm(weights<NormWeights>(), input(0), output());
}

void Transformer::Pass::apply(const op::Linear& linear) {
  backend_.linear(input(0), {{{&weights<LinearWeights>(), &output()}}});
  add_adapters(linear.layer);
}

void Transformer::Pass::apply(const op::Rotate& rotate) {
  backend_.rotate(rotations(), program_.graph.ropes[rotate.rope].head_size, output());
}

void Transformer::Pass::apply(const op::Attend& attend) {
  backend_.attention(attend.shape, input(0), input(1), input(2), workspace_.sequences_, output());
}

void Transformer::Pass::apply(const op::AttendWithin& attend) {
  const Tensor& bias = attend.layer < 0 ? none_ : weights<RecurrentWeights>().weight;
  backend_.attend_within(attend.shape,
                         {workspace_.text_lengths_, input(0), input(1), input(2), bias}, output());
}

void Transformer::Pass::apply(const op::Convolve& /*convolve*/) {
  backend_.convolve(weights<RecurrentWeights>(), input(0), workspace_.sequences_, output());
}

void Transformer::Pass::apply(const op::Delta& delta) {
  backend_.delta_rule(delta.shape, weights<RecurrentWeights>(), {input(0), input(1), input(2)},
                      workspace_.sequences_, output());
}

void Transformer::Pass::apply(const op::Slice& slice) {
  backend_.slice(slice.columns, input(0), output());
}

void Transformer::Pass::apply(const op::Gate& gate) {
  backend_.gate(gate.gating, input(1), output());
}

void Transformer::Pass::apply(const op::Activate& activate) {
  backend_.activate(activate.activation, input(0), input(1), output());
}

void Transformer::Pass::apply(const op::Hadamard& /*hadamard*/) {
  hadamard_rows(output(), backend_.threads());
}

void Transformer::Pass::apply(const op::Scale& scale) { backend_.scale(scale.factor, output()); }

void Transformer::Pass::apply(const op::SoftCap& cap) { backend_.soft_cap(cap.limit, output()); }

void Transformer::Pass::apply(const op::Rectify& /*rectify*/) {
  for (float& value : output().values()) value = std::max(value, 0.0f);
}

void Transformer::Pass::apply(const op::Add& /*add*/) {
  backend_.add(input(0), input(1), output());
}

void Transformer::Pass::apply(const op::Gather& gather) {
  model_.shard_->gather(gather, input(0), output());
}

Tensor& Transformer::Pass::result(int segment, int node) const {
  return views_[program_.routines[segment].operands[node].output];
}

Tensor& Transformer::Pass::input(size_t index, int ahead) {
  if (index >= node(ahead).inputs.size()) return none_;
  return views_[program_.routines[segment_].operands[at_ + ahead].inputs[index]];
}

const Tensor& Transformer::Pass::rotations() const {
  const int rope = std::get<op::Rotate>(node().op).rope;
  return own_rotations_.empty() ? workspace_.rotations_[rope] : own_rotations_[rope];
}

}  // namespace ingot::runtime
