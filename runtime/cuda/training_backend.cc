#include "runtime/cuda/training_backend.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "core/autograd/fixed_grids.h"
#include "runtime/cuda/attention.h"
#include "runtime/cuda/geometry.h"
#include "runtime/cuda/kernels/attention_gradient.h"
#include "runtime/cuda/kernels/gradients.h"
#include "runtime/cuda/kernels/loss.h"
#include "runtime/cuda/kernels/magnitudes.h"
#include "runtime/cuda/kernels/optimizer.h"
#include "runtime/cuda/row_operations.h"

namespace ingot::cuda {
namespace {

constexpr int64_t kMostSummingBlocks = 1024;

class CudaTrainingBackend final : public TrainingBackend {
 public:
  explicit CudaTrainingBackend(const Options& options)
      : forward_(make_backend(options)), gpu_(static_cast<Gpu&>(*forward_->device())) {}

  Backend& forward() override { return *forward_; }

  PackedMatrix pack(const Tensor& values, const QuantSpec& spec) override {
    // A scale for the whole tensor is part of the grid, which the host holds. And it rounds a
    // shared f16 scale before it takes codes from it. Scales of two levels are fitted only there.
    if (spec.is_calibrated() || spec.then_e4m3 || spec.scale_bits != 0 ||
        (spec.group_rows > 1 && spec.scale_type != DType::kF32)) {
      return *Weight(TrainingBackend::pack(values.on_host(), spec)).on(&gpu_).packed();
    }
    PackedMatrix packed = PackedMatrix::empty(spec, values.rows(), values.columns(), &gpu_);
    Operands::of(gpu_, [&](Operands& operands) {
      const Tensor floats = values.on(&gpu_).to(DType::kF32);
      PackRows pack = {operands.in(floats), packed_parts(operands, packed)};
      if (spec.group_rows > 1) {
        const int64_t blocks = ceil_div(values.rows(), spec.group_rows);
        pack.block_magnitudes = operands.scratch(blocks * pack.target.groups);
        gpu_.launch(block_magnitudes_kernel(), {{blocks, pack.target.groups}, kMostRowThreads},
                    pack);
      }
      gpu_.launch(pack_rows_kernel(spec),
                  over_rows(round_up(values.rows(), kTileRows), values.columns()), pack);
      gpu_.queue().serialize();
    });
    return packed;
  }

  PackedMatrix repack(const PackedMatrix& start, const Tensor& values,
                      const Tensor& factors) override {
    if (!values && has_free_scales(start.spec())) {
      std::vector<int32_t> rows(start.rows());
      std::iota(rows.begin(), rows.end(), 0);
      Tensor own = allocate({start.rows(), start.columns()});
      forward().embed(start, rows, own);
      return repack(start, own, factors);
    }
    if (!values) return start;
    if (start.spec().scale_type == DType::kE4m3 || start.spec().then_e4m3) {
      return *Weight(TrainingBackend::repack(*Weight(start).on(nullptr).packed(), values.on_host(),
                                             factors.on_host()))
                  .on(&gpu_)
                  .packed();
    }
    PackedMatrix packed = PackedMatrix::empty(start.spec(), start.rows(), start.columns(), &gpu_);
    Operands::of(gpu_, [&](Operands& operands) {
      gpu_.launch(repack_rows_kernel(start.spec()),
                  over_rows(round_up(start.rows(), kTileRows), start.columns()),
                  {operands.in(values), packed_parts(operands, start), operands.in(factors),
                   packed_parts(operands, packed)});
      gpu_.queue().serialize();
    });
    return packed;
  }

  void factor_gradient(const PackedMatrix& packed, const Tensor& factors,
                       const Tensor& value_gradient, Tensor& result) override {
    Operands::of(gpu_, [&](Operands& operands) {
      const int64_t threads = result.size() * (packed.spec().scale_bits != 0 ? kWarpSize : 1);
      gpu_.launch(factor_gradient_kernel(packed.spec()),
                  {{ceil_div(threads, kReadThreads)}, kReadThreads},
                  {packed_parts(operands, packed), operands.in(factors),
                   operands.in(value_gradient), operands.out(result)});
    });
  }

  void fake_quantize(const QuantSpec& spec, const Tensor& input, Tensor& output) override {
    Operands::of(gpu_, [&](Operands& operands) {
      write_rows(gpu_, plain_rows(operands, input), spec, operands.out(output));
    });
  }

  void matmul(MatmulOperand left, MatmulOperand right, Tensor& output) override {
    gemm(left, right, false, output);
  }
  void add_matmul(MatmulOperand left, MatmulOperand right, Tensor& total) override {
    gemm(left, right, true, total);
  }

  void merge_adapters(const Tensor& base, const Tensor& up, const Tensor& down,
                      Tensor& merged) override {
    Operands::of(gpu_, [&](Operands& operands) {
      const Tensor floats = base.on(&gpu_).to(DType::kF32);
      gpu_.launch(
          merge_adapters_kernel(),
          {{base.rows(), ceil_div(base.columns(), kElementThreads)}, kElementThreads},
          {operands.in(floats), operands.in(up), operands.in(down), static_cast<int>(down.rows()),
           static_cast<int>(base.columns()), operands.out(merged)});
    });
  }

  DType product_type() const override { return DType::kBf16; }

  Tensor product_factor(const Tensor& values, const std::optional<QuantSpec>& grid) override {
    Tensor factor = allocate(values.shape(), DType::kBf16);
    Operands::of(gpu_, [&](Operands& operands) {
      write_rows(gpu_, plain_rows(operands, values), grid, factor.address(), DType::kBf16);
    });
    return factor;
  }

  void linear_gradient(const Weight& weight, const Tensor& input, const Tensor& output_gradient,
                       Tensor& input_gradient, Tensor& weight_gradient) override {
    const int64_t tokens = output_gradient.rows();
    const int64_t outputs = weight.rows();
    const int64_t inputs = weight.columns();
    Operands::of(gpu_, [&](Operands& operands) {
      const Tensor dy = as_bf16(output_gradient);
      if (input_gradient) {
        auto* values = operands.scratch<Bf16>(outputs * inputs);
        read_rows(gpu_, operands, weight, nullptr, outputs, values, DType::kBf16);
        float* result = operands.out(input_gradient);
        gpu_.stream().gemm(
            {{dy.address()}, {values}, DType::kBf16, result, DType::kF32, tokens, inputs, outputs});
      }
      if (weight_gradient) {
        float* result = operands.out(weight_gradient);
        gpu_.stream().gemm({{dy.address(), true},
                            {input.address()},
                            DType::kBf16,
                            result,
                            DType::kF32,
                            outputs,
                            inputs,
                            tokens});
      }
    });
  }

  void add_to_rows(const Tensor& values, std::span<const int32_t> ids, Tensor& table) override {
    std::vector<int32_t> order(ids.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](int32_t row) { return ids[row]; });
    std::vector<int32_t> starts;
    for (int32_t i = 0; i < std::ssize(order); ++i) {
      if (i == 0 || ids[order[i]] != ids[order[i - 1]]) starts.push_back(i);
    }
    starts.push_back(static_cast<int32_t>(order.size()));
    Operands::of(gpu_, [&](Operands& operands) {
      gpu_.launch(add_to_rows_kernel(),
                  {{std::ssize(starts) - 1, ceil_div(values.columns(), kElementsPerBlock)},
                   kElementThreads},
                  {operands.in(values), static_cast<int>(values.columns()), gpu_.constants(ids),
                   gpu_.constants<int32_t>(order), gpu_.constants<int32_t>(starts),
                   operands.in_out(table)});
    });
  }

  void sum_columns(const Tensor& values, Tensor& sums) override {
    Operands::of(gpu_, [&](Operands& operands) {
      launch_column_sums({operands.in(values), static_cast<int>(values.rows()),
                          static_cast<int>(values.columns()), nullptr, nullptr,
                          operands.out(sums)});
    });
  }

  void rotate_back(const Tensor& rotations, int64_t head_size, Tensor& heads) override {
    Operands::of(gpu_, [&](Operands& operands) {
      rotate_rows(gpu_, operands, rotations, head_size, -1, heads);
    });
  }

  void scale_columns(const Tensor& factors, Tensor& values) override {
    Operands::of(gpu_, [&](Operands& operands) {
      float* data = operands.in_out(values);
      write_rows(gpu_,
                 {{.values = data,
                   .columns = static_cast<int>(values.columns()),
                   .column_scales = operands.in(factors)},
                  values.rows()},
                 {}, data);
    });
  }

  void scale_rows(std::span<const float> factors, const Tensor& input, Tensor& output) override {
    Operands::of(gpu_, [&](Operands& operands) {
      gpu_.launch(scale_rows_kernel(),
                  {{input.rows(), ceil_div(input.columns(), kElementsPerBlock)}, kElementThreads},
                  {gpu_.constants(factors), operands.in(input), static_cast<int>(input.columns()),
                   operands.out(output)});
    });
  }

  void subtract(const Tensor& left, const Tensor& right, Tensor& output) override {
    Operands::of(gpu_, [&](Operands& operands) {
      gpu_.launch(combine_kernel(), over_elements(left.size()),
                  {operands.in(left), 1, operands.in(right), -1, right.size(), operands.out(output),
                   left.size()});
    });
  }

  void norm_gradient(const NormWeights& weights, const Tensor& input, const Tensor& output_gradient,
                     Tensor& input_gradient, Tensor& gain_gradient) override {
    Operands::of(gpu_, [&](Operands& operands) {
      const NormGradient a = {weights.kind == NormKind::kLayer,
                              weights.epsilon,
                              static_cast<int>(input.columns()),
                              operands.in(weights.gain),
                              operands.in(input),
                              operands.in(output_gradient),
                              operands.out(input_gradient),
                              operands.scratch(2 * input.rows())};
      gpu_.launch(norm_gradient_kernel(), over_rows(input.rows(), input.columns()), a);
      launch_column_sums({a.output_gradient, static_cast<int>(input.rows()), a.columns, a.input,
                          a.statistics, operands.out(gain_gradient)});
    });
  }

  void activation_gradient(Activation activation, const Tensor& input, const Tensor& factor,
                           const Tensor& output_gradient, Tensor& input_gradient,
                           Tensor& factor_gradient) override {
    Operands::of(gpu_, [&](Operands& operands) {
      gpu_.launch(activation_gradient_kernel(), over_elements(input.size()),
                  {sigmoid_argument(activation), operands.in(input), operands.in(factor),
                   operands.in(output_gradient), operands.out(input_gradient),
                   operands.out(factor_gradient), input.size()});
    });
  }

  void attention_gradient(const AttentionShape& shape, std::span<const int64_t> lengths,
                          const QueriesKeysValues& inputs, const Tensor& output_gradient,
                          QueriesKeysValues& gradients) override {
    check_heads(shape);
    const int size = static_cast<int>(shape.head_size);
    const int64_t rows = output_gradient.rows();
    std::vector<int32_t> first_rows = {0};
    for (const int64_t length : lengths)
      first_rows.push_back(first_rows.back() + static_cast<int32_t>(length));
    Operands::of(gpu_, [&](Operands& operands) {
      const auto halves = [&](const Tensor& values) {
        return static_cast<const uint16_t*>(operands.keep(as_bf16(values)));
      };
      const AttentionGradient a = {static_cast<int>(shape.heads),
                                   static_cast<int>(shape.kv_heads),
                                   size,
                                   window_of(shape),
                                   gpu_.constants<int32_t>(first_rows),
                                   halves(inputs.queries),
                                   halves(inputs.keys),
                                   halves(inputs.values),
                                   halves(output_gradient),
                                   operands.scratch(2 * rows * shape.heads),
                                   operands.out(gradients.queries),
                                   operands.out(gradients.keys),
                                   operands.out(gradients.values)};
      const auto over = [&](int64_t heads) -> Geometry {
        return {{ceil_div(std::ranges::max(lengths), kGradientRows) * pieces_of_head(size), heads,
                 std::ssize(lengths)},
                kAttentionThreads,
                attention_gradient_shared_bytes(size)};
      };
      gpu_.launch(query_gradient_kernel(size), over(shape.heads), a);
      gpu_.launch(key_value_gradient_kernel(size), over(shape.kv_heads), a);
    });
  }

  void cross_entropy(const Tensor& logits, std::span<const int32_t> targets,
                     const RowLosses& results) override {
    gpu_.exclusively([&] { loss(logits, gpu_.constants(targets), {}, results); });
  }

  void kl_divergence(const Tensor& logits, const Tensor& reference,
                     const RowLosses& results) override {
    loss(logits, nullptr, reference, results);
  }

  std::vector<double> sums_of_squares(std::span<const Tensor> tensors) override {
    std::vector<int64_t> starts = {0};
    for (const Tensor& tensor : tensors)
      starts.push_back(starts.back() +
                       std::min(over_elements(tensor.size()).grid[0], kMostSummingBlocks));
    std::vector<double> partials(starts.back());
    Operands::of(gpu_, [&](Operands& operands) {
      auto* written = operands.scratch<double>(starts.back());
      for (size_t i = 0; i < tensors.size(); ++i) {
        gpu_.launch(sum_squares_kernel(), {{starts[i + 1] - starts[i]}, kElementThreads},
                    {operands.in(tensors[i]), tensors[i].size(), written + starts[i]});
      }
      gpu_.read<double>(written, partials);
    });
    std::vector<double> totals(tensors.size());
    for (size_t i = 0; i < totals.size(); ++i)
      totals[i] =
          std::accumulate(partials.begin() + starts[i], partials.begin() + starts[i + 1], 0.0);
    return totals;
  }

  void adamw(const AdamWUpdate& update, const Tensor& gradient, Tensor& mean, Tensor& mean_square,
             Tensor& value, const GroupRates& rates) override {
    Operands::of(gpu_, [&](Operands& operands) {
      gpu_.launch(
          adamw_kernel(), over_elements(value.size()),
          {update, operands.in(gradient), operands.in_out(mean), operands.in_out(mean_square),
           operands.in_out(value), value.size(), operands.in(rates.factors),
           static_cast<int>(value.columns()), static_cast<int>(rates.length)});
    });
  }

  Tensor in_bf16(const Tensor& values) override { return product_factor(values, std::nullopt); }

  Margins squares_by_margin(const Tensor& matrix) override {
    const int64_t down = ceil_div(matrix.rows(), kSquaredRows);
    const int64_t across = ceil_div(matrix.columns(), kElementThreads);
    Tensor of_rows = allocate({across, matrix.rows()});
    Tensor of_columns = allocate({down, matrix.columns()});
    Operands::of(gpu_, [&](Operands& operands) {
      gpu_.launch(
          squares_by_margin_kernel(), {{down, across}, kElementThreads},
          {matrix.dtype() == DType::kBf16 ? operands.in<void>(matrix) : operands.in(matrix),
           matrix.dtype(), static_cast<int>(matrix.rows()), static_cast<int>(matrix.columns()),
           operands.out(of_rows), operands.out(of_columns)});
    });
    const auto summed = [&](const Tensor& partials) {
      Tensor sums = allocate({partials.columns()});
      sum_columns(partials, sums);
      return sums.on_host();
    };
    return {summed(of_rows), summed(of_columns)};
  }

  void lean_adamw(const LeanUpdate& update, const Tensor& gradient, const Margins& factors,
                  Tensor& mean, Tensor& value, const GroupRates& rates) override {
    require(mean.device() == &gpu_, "lean moments must be in the GPU's memory");
    Operands::of(gpu_, [&](Operands& operands) {
      gpu_.launch(
          lean_step_kernel(),
          {{value.rows(), ceil_div(value.columns(), kElementThreads)}, kElementThreads},
          {update, reinterpret_cast<const uint16_t*>(operands.in<Bf16>(gradient)),
           operands.in(factors.rows), operands.in(factors.columns),
           static_cast<int8_t*>(mean.address()), operands.in_out(value), operands.in(rates.factors),
           static_cast<int>(value.columns()), static_cast<int>(rates.length)});
    });
  }

  bool count_magnitudes(const Tensor& values, const MagnitudeCounts& counts) override {
    // A histogram for each channel is more to copy back than the batch itself.
    if (counts.histograms.size() > MagnitudeBins::kCount)
      return TrainingBackend::count_magnitudes(values.on_host(), counts);
    const int64_t channels = values.columns();
    std::vector<float> largest(channels);
    std::vector<double> sums(channels);
    std::vector<int32_t> histograms(counts.histograms.size());
    Operands::of(gpu_, [&](Operands& operands) {
      const CountMagnitudes a = {operands.in(values),
                                 static_cast<int>(values.rows()),
                                 static_cast<int>(channels),
                                 operands.scratch(channels),
                                 operands.scratch<double>(channels),

                                 static_cast<int32_t*>(operands.keep(
                                     Tensor::zeros(DType::kI32, {std::ssize(histograms)}, &gpu_)))};
      gpu_.launch(count_magnitudes_kernel(),
                  {{ceil_div(channels, kMagnitudeThreads)}, kMagnitudeThreads}, a);
      gpu_.read<float>(a.largest, largest);
      gpu_.read<double>(a.sums, sums);
      gpu_.read<int32_t>(a.histogram, histograms);
    });
    if (!std::isfinite(largest_magnitude(largest))) return false;
    std::ranges::transform(counts.largest, largest, counts.largest.begin(), std::ranges::max);
    std::ranges::transform(counts.sums, sums, counts.sums.begin(), std::plus<>());
    std::ranges::transform(counts.histograms, histograms, counts.histograms.begin(), std::plus<>());
    return true;
  }

 private:
  Tensor as_bf16(const Tensor& values) { return values.on(&gpu_).to(DType::kBf16); }

  void gemm(MatmulOperand left, MatmulOperand right, bool adds, Tensor& output) {
    Operands::of(gpu_, [&](Operands& operands) {
      const Gemm product = {{operands.in(left.matrix), left.transposed},
                            {operands.in(right.matrix), right.transposed},
                            DType::kF32,
                            adds ? operands.in_out(output) : operands.out(output),
                            DType::kF32,
                            left.rows(),
                            right.columns(),
                            left.columns(),
                            adds};
      gpu_.stream().gemm(product);
    });
  }

  void launch_column_sums(const SumColumns& a) {
    gpu_.launch(sum_columns_kernel(), {{ceil_div(a.columns, kSummedColumns)}, kColumnThreads}, a);
  }

  void loss(const Tensor& logits, const int32_t* targets, const Tensor& reference,
            const RowLosses& results) {
    Operands::of(gpu_, [&](Operands& operands) {
      const Loss a = {operands.in(logits),
                      static_cast<int>(logits.columns()),
                      targets,
                      operands.in(reference),
                      operands.scratch(logits.rows()),
                      results.gradient != nullptr ? operands.out(*results.gradient) : nullptr,
                      results.gradient_scale};
      gpu_.launch(loss_kernel(), {{logits.rows()}, kLossThreads}, a);
      gpu_.read(a.losses, results.losses);
    });
  }

  std::shared_ptr<Backend> forward_;
  Gpu& gpu_;
};

}  // namespace

std::shared_ptr<TrainingBackend> make_training_backend(const Options& options) {
  return std::make_shared<CudaTrainingBackend>(options);
}

}  // namespace ingot::cuda
