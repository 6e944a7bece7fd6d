// Their forward passes are the back end's. Their gradients are computed on the host, so on a device
// the tensors go there and back.

#include <algorithm>
#include <cmath>
#include <vector>

#include "core/autograd/delta_gradient.h"
#include "core/autograd/op_support.h"
#include "core/autograd/ops.h"

namespace ingot::ops {
namespace {

Device* device_of(Tape& tape) { return tape.backend().forward().device(); }
ThreadPool& threads_of(Tape& tape) { return tape.backend().forward().threads(); }

// For a result that the host writes.
Tensor host_zeros(Tape& tape, const Shape& shape) {
  Tensor zeros =
      device_of(tape) != nullptr ? Tensor::empty(DType::kF32, shape) : tape.allocate(shape);
  zeros.fill_with_zeros();
  return zeros;
}

void accumulate_from_host(Tape& tape, const Variable& variable, const Tensor& gradient) {
  if (variable.needs_gradient()) tape.accumulate(variable, gradient.on(device_of(tape)));
}

// Calls run(sequences) on a few sequences at a time, since a packed batch may have hundreds, and
// each needs a state.
template <class Run>
void from_empty_states(Tape& tape, std::span<const int64_t> lengths, const Shape& state_shape,
                       const Run& run) {
  constexpr size_t kAtOnce = 8;
  std::vector<Tensor> states(std::min(kAtOnce, lengths.size()));
  for (Tensor& state : states) state = tape.allocate(state_shape);
  std::vector<SequenceRows> sequences;
  for (int64_t first = 0; const int64_t length : lengths) {
    sequences.push_back({nullptr, first, length, 0, &states[sequences.size() % kAtOnce]});
    first += length;
  }
  for (size_t first = 0; first < sequences.size(); first += kAtOnce)
    run(std::span(sequences).subspan(first, std::min(kAtOnce, sequences.size() - first)));
}

INGOT_VECTORIZED void add_products(const float* left, const float* right, int64_t count,
                                   float* sums) {
  for (int64_t i = 0; i < count; ++i) sums[i] += left[i] * right[i];
}

// `taps` and its gradient are [taps, channels]. Both gradients start as zeros.
void convolution_gradient(const Tensor& taps, const Tensor& input, std::span<const int64_t> lengths,
                          const Tensor& gradient, Tensor& of_input, Tensor& of_taps,
                          ThreadPool& threads) {
  threads.for_ranges(input.columns(), input.rows(), [&](int64_t begin, int64_t end) {
    for (int64_t first = 0; const int64_t length : lengths) {
      for (int64_t row = first; row < first + length; ++row) {
        for (int64_t back = 0; back < std::min(taps.rows(), row - first + 1); ++back) {
          const int64_t tap = taps.rows() - 1 - back;
          const float* above = gradient.row(row) + begin;
          add_products(above, taps.row(tap) + begin, end - begin, of_input.row(row - back) + begin);
          add_products(above, input.row(row - back) + begin, end - begin, of_taps.row(tap) + begin);
        }
      }
      first += length;
    }
  });
}

// Turns `gradient` into that of the values. `of_gates` starts as zeros.
void gate_gradient(Gating gating, const Tensor& values, const Tensor& gates, Tensor& gradient,
                   Tensor& of_gates, ThreadPool& threads) {
  const int64_t run = values.size() / gates.size();
  const bool has_sigmoid = gating == Gating::kSigmoid;
  const float* inputs = values.data();
  const float* raw = gates.data();
  float* passed = gradient.data();
  float* sums = of_gates.data();
  threads.for_ranges(gates.size(), run, [=](int64_t begin, int64_t end) {
    for (int64_t gate = begin; gate < end; ++gate) {
      const float factor = has_sigmoid ? 1 / (1 + std::exp(-raw[gate])) : raw[gate];
      for (int64_t i = gate * run; i < (gate + 1) * run; ++i) {
        sums[gate] += passed[i] * inputs[i];
        passed[i] *= factor;
      }
      if (has_sigmoid) sums[gate] *= factor * (1 - factor);
    }
  });
}

}  // namespace

Variable slice(Tape& tape, const Variable& input, const ColumnSlice& columns) {
  const Tensor& x = input.value();
  expect_matrix("slice: the input", x);
  require(columns.first >= 0 && columns.count > 0 &&
              columns.first + columns.count <= columns.period && x.columns() % columns.period == 0,
          "slice: rows of {} have no runs of {} with {} columns from {} on", x.columns(),
          columns.period, columns.count, columns.first);
  Tensor output = tape.allocate({x.rows(), x.columns() / columns.period * columns.count});
  tape.backend().forward().slice(columns, x, output);
  return tape.record(output, {input},
                     [columns, shape = x.shape(), input = input.without_value()](
                         Tape& tape, const Tensor& gradient) {
                       const Tensor taken = gradient.on_host();
                       Tensor whole = host_zeros(tape, shape);
                       for (int64_t run = 0; run < whole.size() / columns.period; ++run) {
                         std::copy_n(taken.data() + run * columns.count, columns.count,
                                     whole.data() + run * columns.period + columns.first);
                       }
                       accumulate_from_host(tape, input, whole);
                     });
}

Variable gate(Tape& tape, Gating gating, const Variable& values, const Variable& gates) {
  expect_matrix("gate: the values", values.value());
  expect_matrix("gate: the gates", gates.value());
  require(gates.value().rows() == values.value().rows() &&
              values.value().columns() % gates.value().columns() == 0,
          "gate: gates {} do not fit values {}", to_string(gates.value().shape()),
          to_string(values.value().shape()));
  Tensor output = copy_of(tape, values.value());
  tape.backend().forward().gate(gating, gates.value(), output);
  return tape.record(output, {values, gates}, [=](Tape& tape, const Tensor& gradient) {
    Tensor of_values = gradient.on_host();
    Tensor of_gates = host_zeros(tape, gates.value().shape());
    gate_gradient(gating, values.value().on_host(), gates.value().on_host(), of_values, of_gates,
                  threads_of(tape));
    accumulate_from_host(tape, values, of_values);
    accumulate_from_host(tape, gates, of_gates);
  });
}

Variable convolve(Tape& tape, const std::vector<int64_t>& lengths, const Variable& input,
                  const Variable& weight, const Variable& bias) {
  const Tensor& x = input.value();
  expect_matrix("convolve: the input", x);
  expect_lengths("convolve", lengths, x.rows());
  expect_shape("convolve: the weight", weight.value(),
               {x.columns(), std::max<int64_t>(weight.value().columns(), 2)});
  if (bias) expect_shape("convolve: the bias", bias.value(), {x.columns()});
  const Tensor taps = weight.value().on_host().transposed();
  const RecurrentWeights weights = {taps.on(device_of(tape)), bias.value()};
  Tensor output = tape.allocate(x.shape());
  from_empty_states(tape, lengths, {taps.rows() - 1, x.columns()}, [&](auto sequences) {
    tape.backend().forward().convolve(weights, x, sequences, output);
  });
  return tape.record(output, {input, weight, bias}, [=](Tape& tape, const Tensor& gradient) {
    Tensor of_input = host_zeros(tape, gradient.shape());
    Tensor of_taps = host_zeros(tape, taps.shape());
    convolution_gradient(taps, input.value().on_host(), lengths, gradient.on_host(), of_input,
                         of_taps, threads_of(tape));
    accumulate_from_host(tape, input, of_input);
    accumulate_from_host(tape, weight, of_taps.transposed());
    accumulate_bias(tape, bias, gradient);
  });
}

Variable delta_rule(Tape& tape, const DeltaShape& shape, const std::vector<int64_t>& lengths,
                    const DeltaVariables& variables) {
  const auto& [heads, strengths, steps, log_rates, step_biases] = variables;
  const int64_t rows = heads.value().rows();
  expect_lengths("delta_rule", lengths, rows);
  require(shape.key_heads > 0 && shape.value_heads % shape.key_heads == 0,
          "delta_rule: {} value heads cannot share {} key heads", shape.value_heads,
          shape.key_heads);
  expect_shape("delta_rule: the heads", heads.value(), {rows, shape.input_width()});
  expect_shape("delta_rule: the strengths", strengths.value(), {rows, shape.value_heads});
  expect_shape("delta_rule: the steps", steps.value(), {rows, shape.value_heads});
  expect_shape("delta_rule: the rates", log_rates.value(), {shape.value_heads});
  expect_shape("delta_rule: the steps' biases", step_biases.value(), {shape.value_heads});
  Tensor output = tape.allocate({rows, shape.output_width()});
  from_empty_states(tape, lengths, shape.state_shape(), [&](auto sequences) {
    tape.backend().forward().delta_rule(shape, {log_rates.value(), step_biases.value()},
                                        {heads.value(), strengths.value(), steps.value()},
                                        sequences, output);
  });
  return tape.record(output, {heads, strengths, steps, log_rates, step_biases},
                     [shape, lengths, x = variables](Tape& tape, const Tensor& gradient) {
                       const auto host = [](const Variable& variable) {
                         return variable.value().on_host();
                       };
                       const DeltaGradients of =
                           delta_rule_gradient(shape, {host(x.log_rates), host(x.step_biases)},
                                               {host(x.heads), host(x.strengths), host(x.steps)},
                                               lengths, gradient.on_host(), threads_of(tape));
                       accumulate_from_host(tape, x.heads, of.heads);
                       accumulate_from_host(tape, x.strengths, of.strengths);
                       accumulate_from_host(tape, x.steps, of.steps);
                       accumulate_from_host(tape, x.log_rates, of.decay.weight);
                       accumulate_from_host(tape, x.step_biases, of.decay.bias);
                     });
}

}  // namespace ingot::ops
