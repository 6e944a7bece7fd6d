#include "runtime/cpu/backend.h"

#include <algorithm>
#include <string>

#include "core/error.h"
#include "core/reference_backend.h"
#include "runtime/cpu/attention.h"
#include "runtime/cpu/linear.h"
#include "runtime/cpu/onednn.h"
#include "runtime/cpu/recurrent_kernels.h"
#include "runtime/cpu/row_kernels.h"
#include "runtime/cpu/thread_count.h"

namespace ingot::cpu {
namespace {

class CpuBackend final : public Backend {
 public:
  CpuBackend(Isa isa, int threads, const ThreadPool::Executor& executor)
      : isa_(isa), rows_(row_kernels(isa)), threads_(threads, executor) {}

  ThreadPool& threads() override { return threads_; }

  void embed(const Weight& table, std::span<const int32_t> ids, Tensor& output) override {
    for_rows(output, [&](int64_t row) { table.read_rows(ids[row], 1, output.row(row)); });
  }

  void linear(const Tensor& input, std::span<const Projection> projections) override {
    cpu::linear(isa_, threads_, input, projections);
  }

  std::string kernel_name(const LinearWeights& layer, int64_t rows) override {
    return linear_kernel_name(isa_, threads_, layer, rows);
  }

  void norm(const NormWeights& weights, const Tensor& input, Tensor& output) override {
    for_rows(input, [&](int64_t row) {
      rows_.norm(weights, input.row(row), input.columns(), output.row(row));
    });
  }

  void rotate(const Tensor& rotations, int64_t head_size, Tensor& heads) override {
    for_rows(heads, [&](int64_t row) {
      rows_.rotate(rotations.row(row), rotations.columns() / 2, head_size, heads.row(row),
                   heads.columns());
    });
  }

  void attention(const AttentionShape& shape, const Tensor& queries, const Tensor& keys,
                 const Tensor& values, std::span<const SequenceRows> sequences,
                 Tensor& output) override {
    cpu::attention(isa_, threads_, shape, queries, keys, values, sequences, output);
  }

  void attend_within(const AttentionShape& shape, const TextsToAttend& texts,
                     Tensor& output) override {
    cpu::attend_within(isa_, threads_, shape, texts, output);
  }

  void convolve(const RecurrentWeights& weights, const Tensor& input,
                std::span<const SequenceRows> sequences, Tensor& output) override {
    cpu::convolve(isa_, threads_, weights, input, sequences, output);
  }

  void delta_rule(const DeltaShape& shape, const RecurrentWeights& decay, const DeltaInputs& inputs,
                  std::span<const SequenceRows> sequences, Tensor& output) override {
    cpu::delta_rule(isa_, threads_, shape, decay, inputs, sequences, output);
  }

  void gate(Gating gating, const Tensor& gates, Tensor& values) override {
    cpu::gate(isa_, threads_, gating, gates, values);
  }

  void activate(Activation activation, const Tensor& input, const Tensor& factor,
                Tensor& output) override {
    for_rows(input, [&](int64_t row) {
      rows_.activate(activation, input.row(row), factor ? factor.row(row) : nullptr,
                     input.columns(), output.row(row));
    });
  }

  void add(const Tensor& left, const Tensor& right, Tensor& output) override {
    threads_.for_ranges(left.size(), 1, [&](int64_t begin, int64_t end) {
      rows_.add(left.data() + begin, right.data() + begin, end - begin, output.data() + begin);
    });
  }

  void soft_cap(float limit, Tensor& values) override {
    threads_.for_ranges(values.size(), 1, [&](int64_t begin, int64_t end) {
      rows_.soft_cap(limit, values.data() + begin, end - begin);
    });
  }

  void norm_and_linear(const NormWeights& weights, const Tensor& input, Tensor& scratch,
                       std::span<const Projection> projections) override {
    const auto fill_row = [&](int64_t row, float* values) {
      rows_.norm(weights, input.row(row), input.columns(), values);
    };
    if (!fused_linear(isa_, threads_, scratch, projections, {std::cref(fill_row)}))
      Backend::norm_and_linear(weights, input, scratch, projections);
  }

  void linear_and_add(const Tensor& input, const LinearWeights& layer, Tensor& scratch,
                      Tensor& total) override {
    if (!fused_linear(isa_, threads_, input, {{{&layer, &scratch}}}, {.total = &total}))
      Backend::linear_and_add(input, layer, scratch, total);
  }

  void activate_linear_and_add(Activation activation, Tensor& input, const Tensor& factor,
                               const LinearWeights& layer, Tensor& scratch,
                               Tensor& total) override {
    const auto fill_row = [&](int64_t row, float* values) {
      rows_.activate(activation, input.row(row), factor ? factor.row(row) : nullptr,
                     input.columns(), values);
    };
    if (!fused_linear(isa_, threads_, input, {{{&layer, &scratch}}}, {std::cref(fill_row), &total}))
      Backend::activate_linear_and_add(activation, input, factor, layer, scratch, total);
  }

 private:
  template <class Body>
  void for_rows(const Tensor& matrix, const Body& body) {
    threads_.for_ranges(matrix.rows(), matrix.columns(), [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) body(row);
    });
  }

  Isa isa_;
  RowKernels rows_;
  ThreadPool threads_;
};

}  // namespace

Isa Options::resolved_isa() const {
  const std::vector<Isa> supported = supported_isas();
  if (isa && std::ranges::find(supported, *isa) == supported.end()) {
    fail(ErrorCode::kUnsupported, "this processor cannot run the {} kernels; its fastest are {}",
         name_of(*isa), name_of(supported.back()));
  }
  return isa.value_or(supported.back());
}

void limit_process_to(Isa isa) { limit_onednn(Options{.isa = isa}.resolved_isa()); }

std::shared_ptr<Backend> make_backend(const Options& options) {
  const Isa isa = options.resolved_isa();
  if (isa == Isa::kReference) return std::make_shared<ReferenceBackend>();
  return std::make_shared<CpuBackend>(
      isa, options.threads == 0 ? default_thread_count() : options.threads, options.executor);
}

}  // namespace ingot::cpu
