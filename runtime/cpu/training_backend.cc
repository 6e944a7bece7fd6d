#include "runtime/cpu/training_backend.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "core/autograd/reference_training_backend.h"
#include "core/error.h"
#include "runtime/cpu/byte_product.h"
#include "runtime/cpu/gradient_kernels.h"
#include "runtime/cpu/onednn.h"
#include "runtime/cpu/scratch.h"

namespace ingot::cpu {
namespace {

class CpuTrainingBackend final : public ReferenceTrainingBackend {
 public:
  CpuTrainingBackend(const Options& options, DType products)
      : ReferenceTrainingBackend(make_backend(options)),
        threads_(forward().threads()),
        kernels_(gradient_kernels(options.resolved_isa())),
        byte_kernel_(products == DType::kI8 ? byte_kernel(options.resolved_isa()) : nullptr),
        products_(products == DType::kI8 ? DType::kBf16 : products) {}

  DType product_type() const override { return products_; }
  DType multiplied_type() const override {
    return onednn_gains_from_bf16() ? products_ : DType::kF32;
  }

  void linear_gradient(const Weight& weight, const Tensor& input, const Tensor& output_gradient,
                       Tensor& input_gradient, Tensor& weight_gradient) override {
    if (byte_kernel_ == nullptr) {
      return TrainingBackend::linear_gradient(weight, input, output_gradient, input_gradient,
                                              weight_gradient);
    }
    if (input_gradient)
      byte_product(byte_kernel_, threads_, {output_gradient}, weight, input_gradient);
    if (weight_gradient)
      byte_product(byte_kernel_, threads_, {output_gradient, true}, input, weight_gradient);
  }

  void add_crossed(const Tensor& left, const Tensor& right, Tensor& total) override {
    if (byte_kernel_ == nullptr) return TrainingBackend::add_crossed(left, right, total);
    const bool is_square = left.address() == right.address() && left.shape() == right.shape();
    byte_product(byte_kernel_, threads_, {left, true}, right, total,
                 is_square ? ByteResult::kAddedToLower : ByteResult::kAdded);
  }

  void matmul(MatmulOperand left, MatmulOperand right, Tensor& output) override {
    if (left.matrix.dtype() == DType::kBf16 &&
        onednn_matmul(threads_, left.matrix, left.transposed, right.matrix, right.transposed,
                      output))
      return;
    gemm({left.matrix.to(DType::kF32), left.transposed},
         {right.matrix.to(DType::kF32), right.transposed}, 0, output);
  }

  void add_matmul(MatmulOperand left, MatmulOperand right, Tensor& total) override {
    gemm(left, right, 1, total);
  }

  // In bands of rows, each up to the diagonal, which saves nearly half of a large one's work.
  void add_second_moment(const Tensor& rows, Tensor& total) override {
    const int64_t size = rows.columns();
    const int64_t height = std::max<int64_t>(192, round_up(size / 16, 64));
    for (int64_t first = 0; first < size; first += height) {
      const int64_t end = std::min(size, first + height);
      onednn_gemm(threads_, end - first, end, rows.rows(), {rows.data() + first, size, true},
                  {rows.data(), size}, 1, total.row(first), size);
    }
  }

  // The reference's loops are vectorized, and need only threads.
  void norm_gradient(const NormWeights& weights, const Tensor& input, const Tensor& output_gradient,
                     Tensor& input_gradient, Tensor& gain_gradient) override {
    Tensor sums = allocate({ceil_div(input.rows(), kNormRows), input.columns()});
    threads_.for_each(sums.rows(), [&](int64_t piece) {
      const auto part = [&](const Tensor& whole) {
        return whole.slice_rows(piece * kNormRows,
                                std::min(kNormRows, whole.rows() - piece * kNormRows));
      };
      Tensor rows = part(input_gradient);
      Tensor sum = sums.slice_rows(piece, 1);
      ReferenceTrainingBackend::norm_gradient(weights, part(input), part(output_gradient), rows,
                                              sum);
    });
    sum_columns(sums, gain_gradient);
  }

  void activation_gradient(Activation activation, const Tensor& input, const Tensor& factor,
                           const Tensor& output_gradient, Tensor& input_gradient,
                           Tensor& factor_gradient) override {
    threads_.for_ranges(input.size(), 4, [&](int64_t begin, int64_t end) {
      kernels_.activation(activation, input.data() + begin,
                          factor ? factor.data() + begin : nullptr, output_gradient.data() + begin,
                          end - begin, input_gradient.data() + begin,
                          factor ? factor_gradient.data() + begin : nullptr);
    });
  }

  void attention_gradient(const AttentionShape& shape, std::span<const int64_t> lengths,
                          const QueriesKeysValues& inputs, const Tensor& output_gradient,
                          QueriesKeysValues& gradients) override {
    std::ranges::fill(gradients.keys.values(), 0.0f);
    std::ranges::fill(gradients.values.values(), 0.0f);
    const int64_t group = shape.heads / shape.kv_heads;
    std::vector<int64_t> first_rows(lengths.size());
    std::exclusive_scan(lengths.begin(), lengths.end(), first_rows.begin(), int64_t{0});
    // One task owns the gradients of one sequence's key head.
    threads_.for_each(std::ssize(lengths) * shape.kv_heads, [&](int64_t task) {
      const int64_t kv_head = task % shape.kv_heads;
      const int64_t length = lengths[task / shape.kv_heads];
      for (int64_t head = kv_head * group; head < (kv_head + 1) * group; ++head) {
        for (int64_t first = 0; first < length; first += kQueriesAtOnce) {
          add_query_block(shape,
                          {.first_row = first_rows[task / shape.kv_heads],
                           .length = length,
                           .first_position = first,
                           .queries = std::min(kQueriesAtOnce, length - first),
                           .head = head,
                           .kv_column = kv_head * shape.head_size},
                          inputs, output_gradient, gradients);
        }
      }
    });
  }

  void cross_entropy(const Tensor& logits, std::span<const int32_t> targets,
                     const RowLosses& results) override {
    for_loss_rows(logits, results, [&](int64_t row, float* gradient) {
      if (targets[row] == kIgnoredTarget) {
        std::fill_n(gradient, logits.columns(), 0.0f);
        return 0.0f;
      }
      return kernels_.cross_entropy(logits.row(row), logits.columns(), targets[row],
                                    results.gradient_scale, gradient);
    });
  }

  void kl_divergence(const Tensor& logits, const Tensor& reference,
                     const RowLosses& results) override {
    for_loss_rows(logits, results, [&](int64_t row, float* gradient) {
      return kernels_.kl_divergence(logits.row(row), reference.row(row), logits.columns(),
                                    results.gradient_scale, gradient);
    });
  }

 private:
  static constexpr int64_t kQueriesAtOnce = 64;
  static constexpr int64_t kNormRows = 64;

  void gemm(MatmulOperand left, MatmulOperand right, float kept, Tensor& output) {
    onednn_gemm(threads_, left.rows(), right.columns(), left.columns(),
                {left.matrix.data(), left.matrix.columns(), left.transposed},
                {right.matrix.data(), right.matrix.columns(), right.transposed}, kept,
                output.data(), output.columns());
  }

  // Some queries of one head, in the sequence that starts at first_row.
  struct QueryBlock {
    int64_t first_row;
    int64_t length;
    int64_t first_position;
    int64_t queries;
    int64_t head;
    int64_t kv_column;
  };

  // Recomputes the block's attention weights, so that the forward pass need keep none.
  void add_query_block(const AttentionShape& shape, const QueryBlock& block,
                       const QueriesKeysValues& inputs, const Tensor& output_gradient,
                       QueriesKeysValues& gradients) {
    const int64_t first_key = shape.first_visible(block.first_position);
    const int64_t seen =
        shape.end_of_visible(block.first_position + block.queries - 1, block.length) - first_key;
    const int64_t size = shape.head_size;
    const float root = std::sqrt(static_cast<float>(size));
    const int64_t q_stride = inputs.queries.columns();
    const int64_t kv_stride = inputs.keys.columns();
    const int64_t q_at = (block.first_row + block.first_position) * q_stride + block.head * size;
    const int64_t kv_at = (block.first_row + first_key) * kv_stride + block.kv_column;
    const GemmOperand q = {inputs.queries.data() + q_at, q_stride};
    const GemmOperand dy = {output_gradient.data() + q_at, q_stride};
    const float* k = inputs.keys.data() + kv_at;
    const float* v = inputs.values.data() + kv_at;

    auto& buffer = per_thread<std::vector<float>>([] {});
    float* weights = at_least(buffer, 2 * block.queries * seen);
    float* d_scores = weights + block.queries * seen;
    onednn_gemm(threads_, block.queries, seen, size, q, {k, kv_stride, true}, 0, weights, seen);
    onednn_gemm(threads_, block.queries, seen, size, dy, {v, kv_stride, true}, 0, d_scores, seen);
    for (int64_t i = 0; i < block.queries; ++i) {
      const int64_t begin = shape.first_visible(block.first_position + i) - first_key;
      const int64_t end = shape.end_of_visible(block.first_position + i, block.length) - first_key;
      // The bias is added to scores that are scaled already.
      for (int64_t key = begin; inputs.distance_bias && key < end; ++key) {
        weights[i * seen + key] += root * bias_at(inputs.distance_bias, block.head,
                                                  first_key + key - block.first_position - i);
      }
      kernels_.softmax(weights + i * seen + begin, d_scores + i * seen + begin, end - begin,
                       1 / root);
      for (float* row : {weights + i * seen, d_scores + i * seen}) {
        std::fill(row, row + begin, 0.0f);
        std::fill(row + end, row + seen, 0.0f);
      }
    }
    onednn_gemm(threads_, block.queries, size, seen, {d_scores, seen}, {k, kv_stride}, 0,
                gradients.queries.data() + q_at, q_stride);
    onednn_gemm(threads_, seen, size, block.queries, {d_scores, seen, true}, q, 1,
                gradients.keys.data() + kv_at, kv_stride);
    onednn_gemm(threads_, seen, size, block.queries, {weights, seen, true}, dy, 1,
                gradients.values.data() + kv_at, kv_stride);
  }

  template <class RowLoss>
  void for_loss_rows(const Tensor& logits, const RowLosses& results, const RowLoss& row_loss) {
    threads_.for_ranges(logits.rows(), logits.columns(), [&](int64_t begin, int64_t end) {
      std::vector<float> unwanted(results.gradient == nullptr ? logits.columns() : 0);
      for (int64_t row = begin; row < end; ++row) {
        results.losses[row] =
            row_loss(row, unwanted.empty() ? results.gradient->row(row) : unwanted.data());
      }
    });
  }

  ThreadPool& threads_;
  GradientKernels kernels_;
  ByteKernel byte_kernel_;  // Null unless linear layers' gradients are multiplied in int8.
  DType products_;
};

}  // namespace

std::shared_ptr<TrainingBackend> make_training_backend(const Options& options, DType products) {
  const bool is_reference = options.resolved_isa() == Isa::kReference;
  require(products == DType::kF32 ||
              ((products == DType::kBf16 || products == DType::kI8) && !is_reference),
          "the {} kernels cannot compute gradients in {}", name_of(options.resolved_isa()),
          ingot::name_of(products));
  if (is_reference) return std::make_shared<ReferenceTrainingBackend>(make_backend(options));
  return std::make_shared<CpuTrainingBackend>(options, products);
}

}  // namespace ingot::cpu
