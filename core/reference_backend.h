#pragma once

#include "core/backend.h"

namespace ingot {

// Each operation as its plainest loop, on one thread. Faster back ends are tested against it.
class ReferenceBackend : public Backend {
 public:
  // The threads serve those who call threads().
  explicit ReferenceBackend(int threads = 1) : threads_(threads) {}

  ThreadPool& threads() override { return threads_; }
  void embed(const Weight& table, std::span<const int32_t> ids, Tensor& output) override;
  void linear(const Tensor& input, std::span<const Projection> projections) override;
  std::string kernel_name(const LinearWeights& layer, int64_t rows) override;
  void norm(const NormWeights& weights, const Tensor& input, Tensor& output) override;
  void rotate(const Tensor& rotations, int64_t head_size, Tensor& heads) override;
  void attention(const AttentionShape& shape, const Tensor& queries, const Tensor& keys,
                 const Tensor& values, std::span<const SequenceRows> sequences,
                 Tensor& output) override;
  void attend_within(const AttentionShape& shape, const TextsToAttend& texts,
                     Tensor& output) override;
  void convolve(const RecurrentWeights& weights, const Tensor& input,
                std::span<const SequenceRows> sequences, Tensor& output) override;
  void delta_rule(const DeltaShape& shape, const RecurrentWeights& decay, const DeltaInputs& inputs,
                  std::span<const SequenceRows> sequences, Tensor& output) override;
  void gate(Gating gating, const Tensor& gates, Tensor& values) override;
  void activate(Activation activation, const Tensor& input, const Tensor& factor,
                Tensor& output) override;
  void add(const Tensor& left, const Tensor& right, Tensor& output) override;
  void soft_cap(float limit, Tensor& values) override;

 private:
  ThreadPool threads_;
};

}  // namespace ingot
