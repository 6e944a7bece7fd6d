#pragma once

// The kernels that only training and scoring need. A product that runs models links none of them.

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "core/autograd/adamw_update.h"
#include "core/autograd/buffer_pool.h"
#include "core/autograd/magnitudes.h"
#include "core/backend.h"

namespace ingot {

// A target that adds nothing to the loss.
inline constexpr int32_t kIgnoredTarget = -1;

struct MatmulOperand {
  const Tensor& matrix;
  bool transposed = false;

  int64_t rows() const { return transposed ? matrix.columns() : matrix.rows(); }
  int64_t columns() const { return transposed ? matrix.rows() : matrix.columns(); }
};

struct QueriesKeysValues {
  Tensor queries;
  Tensor keys;
  Tensor values;
  Tensor distance_bias;  // As in TextsToAttend. It has no gradient.
};

// What a head's row of a distance bias adds to the score of a key that far after the query.
inline float bias_at(const Tensor& distance_bias, int64_t head, int64_t distance) {
  const int64_t reach = distance_bias.columns() / 2;
  return distance_bias.row(head)[reach + std::clamp(distance, -reach, reach)];
}

// Where a loss puts its results.
struct RowLosses {
  std::span<float> losses;     // One for each row, in nats.
  Tensor* gradient = nullptr;  // If set: gradient_scale times each loss's gradient by its logits.
  float gradient_scale = 1;
};

// What multiplies the step size in each run of `length` columns of a matrix.
struct GroupRates {
  Tensor factors;  // [rows, groups]. No tensor stands for ones.
  int64_t length = 0;
};

// A value for each row of a matrix, and one for each column. Both are f32, on the host.
struct Margins {
  Tensor rows;
  Tensor columns;
};

// Tensors are f32. The caller allocates the outputs, and each kernel overwrites them. Those that
// are not pure run on the host, unless a back end with a device brings its own.
class TrainingBackend {
 public:
  virtual ~TrainingBackend() = default;

  // The kernels that ship, which training's forward pass runs too.
  virtual Backend& forward() = 0;

  // Where the kernels run. The memory of a tensor that is gone serves the next one.
  Tensor allocate(Shape shape, DType type = DType::kF32);
  BufferPool& buffers() { return buffers_; }

  // The bits of PackedMatrix::quantize. On a device, a NaN gives scales that are not finite in
  // place of an error, since checking would stall it.
  virtual PackedMatrix pack(const Tensor& values, const QuantSpec& spec);
  // The two of fixed_grids.h. A device treats a NaN as in pack().
  virtual PackedMatrix repack(const PackedMatrix& start, const Tensor& values,
                              const Tensor& factors);
  virtual void factor_gradient(const PackedMatrix& packed, const Tensor& factors,
                               const Tensor& value_gradient, Tensor& result);
  // fake_quantize_row on each row.
  virtual void fake_quantize(const QuantSpec& spec, const Tensor& input, Tensor& output);

  // base + up * down, for a base of any float type. Every back end gives the same bits.
  virtual void merge_adapters(const Tensor& base, const Tensor& up, const Tensor& down,
                              Tensor& merged);

  // The narrowest type that the backward pass rounds factors to: f32 or bf16. Sums are in f32.
  virtual DType product_type() const { return DType::kF32; }
  // What its products run in. That is f32 where bf16 would save memory but lose time.
  virtual DType multiplied_type() const { return product_type(); }
  // An activation as it waits for the backward pass, and in f32 again. Either may be its argument.
  Tensor narrowed(const Tensor& values);
  Tensor widened(const Tensor& kept);
  // A matrix rounded to the grid, if there is one, and then to product_type(). It may be `values`.
  virtual Tensor product_factor(const Tensor& values, const std::optional<QuantSpec>& grid);
  // Straight through a layer's roundings. Either gradient may be no tensor. `input` comes from
  // product_factor(), and only the weight's gradient needs it.
  virtual void linear_gradient(const Weight& weight, const Tensor& input,
                               const Tensor& output_gradient, Tensor& input_gradient,
                               Tensor& weight_gradient);
  // Adds row i of `values` to row ids[i] of `table`, in order.
  virtual void add_to_rows(const Tensor& values, std::span<const int32_t> ids, Tensor& table);
  virtual void sum_columns(const Tensor& values, Tensor& sums);
  // Undoes Backend::rotate.
  virtual void rotate_back(const Tensor& rotations, int64_t head_size, Tensor& heads);
  virtual void scale_columns(const Tensor& factors, Tensor& values);
  // `factors` has one for each row. The base's version takes a device's tensors to the host and
  // back.
  virtual void scale_rows(std::span<const float> factors, const Tensor& input, Tensor& output);
  // `right` is as large as `left`, or is one row that is taken from each. The output may be `left`.
  virtual void subtract(const Tensor& left, const Tensor& right, Tensor& output);

  // Both operands are f32, or on the host both are of multiplied_type().
  virtual void matmul(MatmulOperand left, MatmulOperand right, Tensor& output) = 0;
  // The exception: it adds the product to `total`.
  virtual void add_matmul(MatmulOperand left, MatmulOperand right, Tensor& total) = 0;
  // Adds transpose(rows) * rows. Above the diagonal, `total` may then hold anything finite.
  virtual void add_second_moment(const Tensor& rows, Tensor& total) {
    add_matmul({rows, true}, {rows}, total);
  }

  // Adds transpose(left) * right, as roughly and as fast as linear_gradient() takes a weight's
  // gradient. If the two are one tensor, `total` may then hold anything finite above its diagonal.
  virtual void add_crossed(const Tensor& left, const Tensor& right, Tensor& total);

  // The bias's gradient is the column sums of `output_gradient`, and is left to the caller.
  virtual void norm_gradient(const NormWeights& weights, const Tensor& input,
                             const Tensor& output_gradient, Tensor& input_gradient,
                             Tensor& gain_gradient) = 0;

  // `factor` and its gradient are both present, or neither is.
  virtual void activation_gradient(Activation activation, const Tensor& input, const Tensor& factor,
                                   const Tensor& output_gradient, Tensor& input_gradient,
                                   Tensor& factor_gradient) = 0;

  // The rows are whole sequences of these lengths, one after another. A back end that has
  // Backend::attend_within() takes its shapes and its bias too.
  virtual void attention_gradient(const AttentionShape& shape, std::span<const int64_t> lengths,
                                  const QueriesKeysValues& inputs, const Tensor& output_gradient,
                                  QueriesKeysValues& gradients) = 0;

  virtual void cross_entropy(const Tensor& logits, std::span<const int32_t> targets,
                             const RowLosses& results) = 0;
  // KL(softmax(reference), softmax(logits)).
  virtual void kl_divergence(const Tensor& logits, const Tensor& reference,
                             const RowLosses& results) = 0;

  // One for each; 0 for no tensor.
  virtual std::vector<double> sums_of_squares(std::span<const Tensor> tensors);
  virtual void adamw(const AdamWUpdate& update, const Tensor& gradient, Tensor& mean,
                     Tensor& mean_square, Tensor& value, const GroupRates& rates);
  // The sums of the squares of a matrix in f32 or in bf16.
  virtual Margins squares_by_margin(const Tensor& matrix);
  // For lean moments. Gradients are in bf16, and `mean` is i8. Each gradient is first multiplied by
  // the `factors` of its row and its column.
  virtual Tensor in_bf16(const Tensor& values);
  virtual void lean_adamw(const LeanUpdate& update, const Tensor& gradient, const Margins& factors,
                          Tensor& mean, Tensor& value, const GroupRates& rates);

  // Adds a batch, [tokens, channels]. Returns false, and adds nothing, if a value is not finite.
  virtual bool count_magnitudes(const Tensor& values, const MagnitudeCounts& counts);

 private:
  BufferPool buffers_;
};

// Its forward(), as sessions and teachers take it. The result keeps the whole back end alive.
inline std::shared_ptr<Backend> forward_of(const std::shared_ptr<TrainingBackend>& backend) {
  return {backend, &backend->forward()};
}

}  // namespace ingot
