#include "runtime/cuda/backend.h"

#include <algorithm>

#include "runtime/cpu/thread_count.h"
#include "runtime/cuda/attention.h"
#include "runtime/cuda/geometry.h"
#include "runtime/cuda/kernels/sampling.h"
#include "runtime/cuda/linear.h"
#include "runtime/cuda/recurrence.h"

namespace ingot::cuda {
namespace {

class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(int threads)
      : gpu_(std::make_shared<Gpu>(open_stream())), threads_(threads) {}

  ThreadPool& threads() override { return threads_; }
  Device* device() override { return gpu_.get(); }
  void run_together(const std::function<void()>& operations) override {
    gpu_->exclusively(operations);
  }

  void embed(const Weight& table, std::span<const int32_t> ids, Tensor& output) override {
    Operands::of(*gpu_, [&](Operands& operands) {
      read_rows(*gpu_, operands, table, gpu_->constants(ids), output.rows(), operands.out(output),
                DType::kF32);
    });
  }

  void linear(const Tensor& input, std::span<const Projection> projections) override {
    Operands::of(*gpu_, [&](Operands& operands) {
      cuda::linear(*gpu_, operands, plain_rows(operands, input), projections);
    });
  }

  std::string kernel_name(const LinearWeights& layer, int64_t rows) override {
    return linear_kernel_name(layer, rows);
  }

  void norm(const NormWeights& weights, const Tensor& input, Tensor& output) override {
    Operands::of(*gpu_, [&](Operands& operands) {
      write_rows(*gpu_, normalized_rows(operands, weights, input), {}, operands.out(output));
    });
  }

  void rotate(const Tensor& rotations, int64_t head_size, Tensor& heads) override {
    Operands::of(*gpu_, [&](Operands& operands) {
      rotate_rows(*gpu_, operands, rotations, head_size, 1, heads);
    });
  }

  void attention(const AttentionShape& shape, const Tensor& queries, const Tensor& keys,
                 const Tensor& values, std::span<const SequenceRows> sequences,
                 Tensor& output) override {
    cuda::attention(*gpu_, {}, shape, queries, keys, values, sequences, output);
  }

  void convolve(const RecurrentWeights& weights, const Tensor& input,
                std::span<const SequenceRows> sequences, Tensor& output) override {
    cuda::convolve(*gpu_, weights, input, sequences, output);
  }

  void delta_rule(const DeltaShape& shape, const RecurrentWeights& decay, const DeltaInputs& inputs,
                  std::span<const SequenceRows> sequences, Tensor& output) override {
    cuda::delta_rule(*gpu_, shape, decay, inputs, sequences, output);
  }

  void slice(const ColumnSlice& columns, const Tensor& input, Tensor& output) override {
    cuda::slice(*gpu_, columns, input, output);
  }

  void gate(Gating gating, const Tensor& gates, Tensor& values) override {
    cuda::gate(*gpu_, gating, gates, values);
  }

  void activate(Activation activation, const Tensor& input, const Tensor& factor,
                Tensor& output) override {
    Operands::of(*gpu_, [&](Operands& operands) {
      write_rows(*gpu_, activated_rows(operands, activation, input, factor), {},
                 operands.out(output));
    });
  }

  void add(const Tensor& left, const Tensor& right, Tensor& output) override {
    Operands::of(*gpu_, [&](Operands& operands) {
      gpu_->launch(combine_kernel(), over_elements(left.size()),
                   {operands.in(left), 1, operands.in(right), 1, left.size(), operands.out(output),
                    left.size()});
    });
  }

  void soft_cap(float limit, Tensor& values) override {
    Operands::of(*gpu_, [&](Operands& operands) {
      gpu_->launch(soft_cap_kernel(), over_elements(values.size()),
                   {limit, operands.in_out(values), values.size()});
    });
  }

  void scale(float factor, Tensor& values) override {
    Operands::of(*gpu_, [&](Operands& operands) {
      float* data = operands.in_out(values);
      gpu_->launch(combine_kernel(), over_elements(values.size()),
                   {data, factor, nullptr, 0, 0, data, values.size()});
    });
  }

  void choose_tokens(const Tensor& logits, const Sampling& sampling, std::span<const double> draws,
                     std::span<int32_t> tokens) override {
    if (sampling.min_p > 0 || sampling.has_late_cuts())
      return Backend::choose_tokens(logits.on_host(), sampling, draws, tokens);
    const int64_t vocabulary = logits.columns();
    require(vocabulary > 0 && vocabulary <= kLargestVocabulary,
            "a GPU samples from 1 to {} tokens, not {}", kLargestVocabulary, vocabulary);
    Operands::of(*gpu_, [&](Operands& operands) {
      int32_t* chosen = operands.scratch<int32_t>(logits.rows());
      gpu_->launch(choose_tokens_kernel(), {{logits.rows()}, kSamplingThreads},
                   {operands.in(logits), static_cast<int>(vocabulary), sampling.temperature,
                    static_cast<int>(sampling.top_k < vocabulary ? sampling.top_k : 0),
                    sampling.top_p, gpu_->constants(draws), chosen});
      gpu_->read(chosen, tokens);
    });
    if (std::ranges::count(tokens, -1) > 0) fail_on_logits();
  }

  void norm_and_linear(const NormWeights& weights, const Tensor& input, Tensor& scratch,
                       std::span<const Projection> projections) override {
    // A float layer would store the normalized rows for itself alone.
    if (projections.front().layer->weight.dense() != nullptr)
      return Backend::norm_and_linear(weights, input, scratch, projections);
    Operands::of(*gpu_, [&](Operands& operands) {
      cuda::linear(*gpu_, operands, normalized_rows(operands, weights, input), projections);
    });
  }

  void rotate_and_attend(const Tensor& rotations, const AttentionShape& shape, Tensor& queries,
                         Tensor& keys, const Tensor& values,
                         std::span<const SequenceRows> sequences, Tensor& output) override {
    cuda::attention(*gpu_, rotations, shape, queries, keys, values, sequences, output);
  }

  void linear_and_add(const Tensor& input, const LinearWeights& layer, Tensor& scratch,
                      Tensor& total) override {
    if (!can_add_to_output(layer)) return Backend::linear_and_add(input, layer, scratch, total);
    Operands::of(*gpu_, [&](Operands& operands) {
      cuda::linear(*gpu_, operands, plain_rows(operands, input), {{{&layer, &total}}}, true);
    });
  }

  void activate_linear_and_add(Activation activation, Tensor& input, const Tensor& factor,
                               const LinearWeights& layer, Tensor& scratch,
                               Tensor& total) override {
    if (!can_add_to_output(layer))
      return Backend::activate_linear_and_add(activation, input, factor, layer, scratch, total);
    Operands::of(*gpu_, [&](Operands& operands) {
      cuda::linear(*gpu_, operands, activated_rows(operands, activation, input, factor),
                   {{{&layer, &total}}}, true);
    });
  }

 private:
  std::shared_ptr<Gpu> gpu_;
  ThreadPool threads_;
};

}  // namespace

std::shared_ptr<Backend> make_backend(const Options& options) {
  return std::make_shared<CudaBackend>(options.threads == 0 ? cpu::default_thread_count()
                                                            : options.threads);
}

}  // namespace ingot::cuda
