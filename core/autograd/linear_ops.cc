#include <vector>

#include "core/autograd/op_support.h"
#include "core/autograd/ops.h"
#include "core/quant/quantizer.h"

namespace ingot::ops {
namespace {

Tensor rounded_rows(Tape& tape, const Tensor& values, const QuantSpec& spec) {
  Tensor rounded = tape.allocate(values.shape());
  tape.backend().forward().threads().for_ranges(
      values.rows(), values.columns(), [&](int64_t begin, int64_t end) {
        for (int64_t row = begin; row < end; ++row) {
          fake_quantize_row(spec, values.row(row), values.columns(), rounded.row(row));
        }
      });
  return rounded;
}

// A packed weight is widened only while its layer's gradient is computed.
Tensor values_of(Tape& tape, const Weight& weight) {
  if (weight.dense() != nullptr) return *weight.dense();
  Tensor values = tape.allocate(weight.shape());
  tape.backend().forward().threads().for_ranges(
      weight.rows(), weight.columns(),
      [&](int64_t begin, int64_t end) { weight.read_rows(begin, end - begin, values.row(begin)); });
  return values;
}

Variable multiply(Tape& tape, const Variable& input, const Variable& weight, const Variable& bias,
                  const LinearWeights& layer) {
  const Tensor& x = input.value();
  expect_matrix("linear: the input", x);
  expect_shape("linear: the weight", weight.value(), {layer.weight.rows(), x.columns()});
  expect_shape("linear: the weight", weight.value(), layer.weight.shape());
  if (bias) expect_shape("linear: the bias", bias.value(), {layer.weight.rows()});
  Tensor output = tape.allocate({x.rows(), layer.weight.rows()});
  tape.backend().forward().linear(x, {{{&layer, &output}}});
  return tape.record(output, {input, weight, bias}, [=](Tape& tape, const Tensor& gradient) {
    if (input.needs_gradient()) {
      Tensor input_gradient = tape.allocate(x.shape());
      tape.backend().matmul({gradient}, {values_of(tape, layer.weight)}, input_gradient);
      tape.accumulate(input, input_gradient);
    }
    if (weight.needs_gradient()) {
      Tensor weight_gradient = tape.allocate(layer.weight.shape());
      tape.backend().matmul({gradient, true},
                            {layer.inputs ? rounded_rows(tape, x, *layer.inputs) : x},
                            weight_gradient);
      tape.accumulate(weight, weight_gradient);
    }
    accumulate_bias(tape, bias, gradient);
  });
}

}  // namespace

Variable linear(Tape& tape, const Variable& input, const Variable& weight, const Variable& bias) {
  return multiply(tape, input, weight, bias, {weight.value(), bias.value()});
}

Variable quantized_linear(Tape& tape, const Variable& input, const Variable& weight,
                          const Variable& bias, const PackedMatrix& packed,
                          const std::optional<QuantSpec>& inputs) {
  if (inputs) check_activation_spec(*inputs);
  return multiply(tape, input, weight, bias, {packed, bias.value(), inputs});
}

Variable embed(Tape& tape, const Variable& table, const Weight& stored,
               std::span<const int32_t> ids) {
  expect_shape("embed: the table", table.value(), {stored.rows(), stored.columns()});
  for (const int32_t id : ids) {
    require(id >= 0 && id < stored.rows(), "embed: no row {} in a table of {}", id, stored.rows());
  }
  Tensor output = tape.allocate({std::ssize(ids), stored.columns()});
  tape.backend().forward().embed(stored, ids, output);
  const std::vector<int32_t> rows(ids.begin(), ids.end());
  return tape.record(output, {table}, [=](Tape& tape, const Tensor& gradient) {
    Tensor& total = table.gradient();
    if (!total) {
      total = tape.allocate(table.value().shape());
      std::ranges::fill(total.values(), 0.0f);
    }
    for (int64_t i = 0; i < gradient.rows(); ++i) {
      add_row(gradient.row(i), gradient.columns(), total.row(rows[i]));
    }
  });
}

Variable fake_quantize(Tape& tape, const Variable& input, const QuantSpec& spec) {
  expect_matrix("fake_quantize: the input", input.value());
  require(spec.group_size >= 0 && spec.group_rows <= 1, "fake_quantize: cannot round rows to {}",
          to_string(spec));
  return tape.record(rounded_rows(tape, input.value(), spec), {input},
                     [=](Tape& tape, const Tensor& gradient) { tape.accumulate(input, gradient); });
}

}  // namespace ingot::ops
