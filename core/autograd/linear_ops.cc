#include <vector>

#include "core/autograd/op_support.h"
#include "core/autograd/ops.h"

namespace ingot::ops {
namespace {

Tensor product(Tape& tape, const Tensor& input, const LinearWeights& layer) {
  Tensor output = tape.allocate({input.rows(), layer.weight.rows()});
  tape.backend().forward().linear(input, {{{&layer, &output}}});
  return output;
}

// Accumulates the gradient of `weight`, and returns the input's if that is wanted.
Tensor back_through(Tape& tape, const Variable& weight, const Weight& stored, const Tensor& input,
                    const Tensor& gradient, bool wants_inputs) {
  Tensor input_gradient =
      wants_inputs ? tape.allocate({gradient.rows(), stored.columns()}) : Tensor();
  Tensor weight_gradient = weight.needs_gradient() ? tape.allocate(stored.shape()) : Tensor();
  tape.backend().linear_gradient(stored, input, gradient, input_gradient, weight_gradient);
  tape.accumulate(weight, weight_gradient);
  return input_gradient;
}

Variable multiply(Tape& tape, const Variable& input, const Variable& weight, const Variable& bias,
                  const LinearWeights& layer, const Adapters& adapters = {}) {
  const Tensor& x = input.value();
  expect_matrix("linear: the input", x);
  expect_shape("linear: the weight", weight.value(), {layer.weight.rows(), x.columns()});
  expect_shape("linear: the weight", weight.value(), layer.weight.shape());
  if (bias) expect_shape("linear: the bias", bias.value(), {layer.weight.rows()});
  const bool adapts = tape.tracks(adapters.up) || tape.tracks(adapters.down);
  const Tensor rounded =
      tape.tracks(weight) || adapts ? tape.product_factor(input, layer.inputs) : Tensor();
  // By way of this thin matrix, the adapters' gradients need none of the whole weight.
  Tensor thin;
  if (adapts) {
    const int64_t rank = adapters.down.value().rows();
    expect_shape("linear: the first adapter", adapters.down.value(), {rank, x.columns()});
    expect_shape("linear: the second adapter", adapters.up.value(), {layer.weight.rows(), rank});
    thin = tape.backend().product_factor(
        product(tape, x, {.weight = adapters.down.value(), .inputs = layer.inputs}), {});
  }
  return tape.record(
      product(tape, x, layer), {input, weight, bias, adapters.down, adapters.up},
      [=, input = input.without_value(), stored = layer.weight](Tape& tape,
                                                                const Tensor& gradient) {
        tape.accumulate(
            input, back_through(tape, weight, stored, rounded, gradient, input.needs_gradient()));
        accumulate_bias(tape, bias, gradient);
        if (!thin) return;
        const auto& [down, up] = adapters;
        back_through(tape, down, down.value(), rounded,
                     back_through(tape, up, up.value(), thin, gradient, true), false);
      });
}

}  // namespace

Variable linear(Tape& tape, const Variable& input, const Variable& weight, const Variable& bias) {
  return multiply(tape, input, weight, bias, {weight.value(), bias.value()});
}

Variable quantized_linear(Tape& tape, const Variable& input, const Variable& weight,
                          const Variable& bias, const Weight& stored,
                          const std::optional<QuantSpec>& inputs, const Adapters& adapters) {
  if (inputs) check_activation_spec(*inputs);
  return multiply(tape, input, weight, bias,
                  {.weight = stored,
                   .bias = bias.value(),
                   .inputs = inputs,
                   .fixed_order = tape.is_quantizing(),
                   .may_round_inputs = true},
                  adapters);
}

Variable with_learned_scales(Tape& tape, const Variable& latent, const Variable& factors,
                             const PackedMatrix& packed) {
  expect_shape("with_learned_scales: the latent matrix", latent.value(),
               {packed.rows(), packed.columns()});
  expect_shape("with_learned_scales: the factors", factors.value(),
               {packed.rows(), packed.spec().supers(packed.columns())});
  return tape.record(latent.value(), {latent, factors}, [=](Tape& tape, const Tensor& gradient) {
    Tensor factor_gradient = tape.allocate(factors.value().shape());
    tape.backend().factor_gradient(packed, factors.value(), gradient, factor_gradient);
    tape.accumulate(factors, factor_gradient);
    tape.accumulate(latent, gradient);
  });
}

Variable with_added_rows(Tape& tape, const Variable& table, const std::vector<int32_t>& ids,
                         const Variable& rows) {
  expect_shape("with_added_rows: the rows", rows.value(),
               {std::ssize(ids), table.value().columns()});
  return tape.record(table.value(), {table, rows}, [=](Tape& tape, const Tensor& gradient) {
    Tensor of_rows = tape.allocate(rows.value().shape());
    tape.backend().forward().embed(gradient, ids, of_rows);
    tape.accumulate(rows, of_rows);
    tape.accumulate(table, gradient);
  });
}

Variable scale_columns(Tape& tape, const Variable& input, const Tensor& factors) {
  expect_matrix("scale_columns: the input", input.value());
  expect_shape("scale_columns: the factors", factors, {input.value().columns()});
  const Tensor resident = factors.on(tape.backend().forward().device());
  Tensor output = copy_of(tape, input.value());
  tape.backend().scale_columns(resident, output);
  return tape.record(output, {input},
                     [=, input = input.without_value()](Tape& tape, Tensor gradient) {
                       tape.backend().scale_columns(resident, gradient);
                       tape.accumulate(input, gradient);
                     });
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
      total.fill_with_zeros();
    }
    tape.backend().add_to_rows(gradient, rows, total);
  });
}

Variable fake_quantize(Tape& tape, const Variable& input, const QuantSpec& spec) {
  expect_matrix("fake_quantize: the input", input.value());
  require(spec.group_size >= 0 && spec.group_rows <= 1, "fake_quantize: cannot round rows to {}",
          to_string(spec));
  Tensor rounded = tape.allocate(input.value().shape());
  tape.backend().fake_quantize(spec, input.value(), rounded);
  return tape.record(rounded, {input},
                     [input = input.without_value()](Tape& tape, const Tensor& gradient) {
                       tape.accumulate(input, gradient);
                     });
}

}  // namespace ingot::ops
