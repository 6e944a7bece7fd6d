#include "tools/bench/profile.h"

#include <chrono>
#include <utility>

#include "core/error.h"

namespace ingot::bench {
namespace {

std::string names_of(std::span<const Projection> projections) {
  std::string names;
  for (const auto& [layer, output] : projections)
    names.append(names.empty() ? "" : ", ").append(layer->name.substr(layer->name.rfind('.') + 1));
  return names;
}

class ProfilingBackend final : public Backend {
 public:
  ProfilingBackend(std::shared_ptr<Backend> inner, Seconds& seconds)
      : inner_(std::move(inner)), seconds_(seconds) {}

  ThreadPool& threads() override { return inner_->threads(); }
  std::string kernel_name(const LinearWeights& layer, int64_t rows) override {
    return inner_->kernel_name(layer, rows);
  }
  void embed(const Weight& table, std::span<const int32_t> ids, Tensor& output) override {
    timed("embed", &Backend::embed, table, ids, output);
  }
  void linear(const Tensor& input, std::span<const Projection> projections) override {
    timed(names_of(projections), &Backend::linear, input, projections);
  }
  void norm(const NormWeights& weights, const Tensor& input, Tensor& output) override {
    timed("norm", &Backend::norm, weights, input, output);
  }
  void rotate(const Tensor& rotations, int64_t head_size, Tensor& heads) override {
    timed("rotate", &Backend::rotate, rotations, head_size, heads);
  }
  void attention(const AttentionShape& shape, const Tensor& queries, const Tensor& keys,
                 const Tensor& values, std::span<const SequenceRows> sequences,
                 Tensor& output) override {
    timed("attend", &Backend::attention, shape, queries, keys, values, sequences, output);
  }
  void attend_within(const AttentionShape& shape, const TextsToAttend& texts,
                     Tensor& output) override {
    timed("attend", &Backend::attend_within, shape, texts, output);
  }
  void convolve(const RecurrentWeights& weights, const Tensor& input,
                std::span<const SequenceRows> sequences, Tensor& output) override {
    timed("convolve", &Backend::convolve, weights, input, sequences, output);
  }
  void delta_rule(const DeltaShape& shape, const RecurrentWeights& decay, const DeltaInputs& inputs,
                  std::span<const SequenceRows> sequences, Tensor& output) override {
    timed("delta rule", &Backend::delta_rule, shape, decay, inputs, sequences, output);
  }
  void slice(const ColumnSlice& columns, const Tensor& input, Tensor& output) override {
    timed("slice", &Backend::slice, columns, input, output);
  }
  void gate(Gating gating, const Tensor& gates, Tensor& values) override {
    timed("gate", &Backend::gate, gating, gates, values);
  }
  void activate(Activation activation, const Tensor& input, const Tensor& factor,
                Tensor& output) override {
    timed("activate", &Backend::activate, activation, input, factor, output);
  }
  void add(const Tensor& left, const Tensor& right, Tensor& output) override {
    timed("add", &Backend::add, left, right, output);
  }
  void soft_cap(float limit, Tensor& values) override {
    timed("cap", &Backend::soft_cap, limit, values);
  }
  void choose_tokens(const Tensor& logits, const Sampling& sampling, std::span<const double> draws,
                     std::span<int32_t> tokens) override {
    timed("sample", &Backend::choose_tokens, logits, sampling, draws, tokens);
  }
  void norm_and_linear(const NormWeights& weights, const Tensor& input, Tensor& scratch,
                       std::span<const Projection> projections) override {
    timed("norm, " + names_of(projections), &Backend::norm_and_linear, weights, input, scratch,
          projections);
  }
  void rotate_and_attend(const Tensor& rotations, const AttentionShape& shape, Tensor& queries,
                         Tensor& keys, const Tensor& values,
                         std::span<const SequenceRows> sequences, Tensor& output) override {
    timed("rotate, attend", &Backend::rotate_and_attend, rotations, shape, queries, keys, values,
          sequences, output);
  }
  void linear_and_add(const Tensor& input, const LinearWeights& layer, Tensor& scratch,
                      Tensor& total) override {
    timed(names_of({{{&layer}}}) + ", add", &Backend::linear_and_add, input, layer, scratch, total);
  }
  void activate_linear_and_add(Activation activation, Tensor& input, const Tensor& factor,
                               const LinearWeights& layer, Tensor& scratch,
                               Tensor& total) override {
    timed("activate, " + names_of({{{&layer}}}) + ", add", &Backend::activate_linear_and_add,
          activation, input, factor, layer, scratch, total);
  }

 private:
  template <class Operation, class... Arguments>
  void timed(const std::string& name, Operation operation, Arguments&... arguments) {
    const auto start = std::chrono::steady_clock::now();
    std::invoke(operation, *inner_, arguments...);
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    seconds_[name] += taken.count();
  }

  std::shared_ptr<Backend> inner_;
  Seconds& seconds_;
};

}  // namespace

std::shared_ptr<Backend> with_profile(std::shared_ptr<Backend> backend, Seconds& seconds) {
  require(backend->device() == nullptr,
          "a GPU runs ahead of the host, so it cannot be timed by operation");
  return std::make_shared<ProfilingBackend>(std::move(backend), seconds);
}

}  // namespace ingot::bench
