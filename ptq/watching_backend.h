#pragma once

#include <functional>
#include <memory>
#include <string>
#include <utility>

#include "core/backend.h"

namespace ingot::ptq {

// Runs everything on another back end, and shows each linear layer's input and output to a watcher.
class WatchingBackend final : public Backend {
 public:
  using Watcher =
      std::function<void(const LinearWeights& layer, const Tensor& input, const Tensor& output)>;

  WatchingBackend(std::shared_ptr<Backend> inner, Watcher watcher)
      : inner_(std::move(inner)), watcher_(std::move(watcher)) {}

  void linear(const Tensor& input, std::span<const Projection> projections) override {
    inner_->linear(input, projections);
    for (const auto& [layer, output] : projections) watcher_(*layer, input, *output);
  }

  ThreadPool& threads() override { return inner_->threads(); }
  Device* device() override { return inner_->device(); }
  void choose_tokens(const Tensor& logits, const Sampling& sampling, std::span<const double> draws,
                     std::span<int32_t> tokens) override {
    inner_->choose_tokens(logits, sampling, draws, tokens);
  }
  void embed(const Weight& table, std::span<const int32_t> ids, Tensor& output) override {
    inner_->embed(table, ids, output);
  }
  std::string kernel_name(const LinearWeights& layer, int64_t rows) override {
    return inner_->kernel_name(layer, rows);
  }
  void norm(const NormWeights& weights, const Tensor& input, Tensor& output) override {
    inner_->norm(weights, input, output);
  }
  void rotate(const Tensor& rotations, int64_t head_size, Tensor& heads) override {
    inner_->rotate(rotations, head_size, heads);
  }
  void attention(const AttentionShape& shape, const Tensor& queries, const Tensor& keys,
                 const Tensor& values, std::span<const SequenceRows> sequences,
                 Tensor& output) override {
    inner_->attention(shape, queries, keys, values, sequences, output);
  }
  void attend_within(const AttentionShape& shape, const TextsToAttend& texts,
                     Tensor& output) override {
    inner_->attend_within(shape, texts, output);
  }
  void convolve(const RecurrentWeights& weights, const Tensor& input,
                std::span<const SequenceRows> sequences, Tensor& output) override {
    inner_->convolve(weights, input, sequences, output);
  }
  void delta_rule(const DeltaShape& shape, const RecurrentWeights& decay, const DeltaInputs& inputs,
                  std::span<const SequenceRows> sequences, Tensor& output) override {
    inner_->delta_rule(shape, decay, inputs, sequences, output);
  }
  void slice(const ColumnSlice& columns, const Tensor& input, Tensor& output) override {
    inner_->slice(columns, input, output);
  }
  void gate(Gating gating, const Tensor& gates, Tensor& values) override {
    inner_->gate(gating, gates, values);
  }
  void activate(Activation activation, const Tensor& input, const Tensor& factor,
                Tensor& output) override {
    inner_->activate(activation, input, factor, output);
  }
  void add(const Tensor& left, const Tensor& right, Tensor& output) override {
    inner_->add(left, right, output);
  }
  void scale(float factor, Tensor& values) override { inner_->scale(factor, values); }
  void soft_cap(float limit, Tensor& values) override { inner_->soft_cap(limit, values); }

 private:
  std::shared_ptr<Backend> inner_;
  Watcher watcher_;
};

}  // namespace ingot::ptq
