#include <vector>

#include "core/autograd/op_support.h"
#include "core/autograd/ops.h"

namespace ingot::ops {
namespace {

// Keys or values as a cache gives them back.
Tensor as_cached(Tape& tape, const Tensor& heads, DType type, int64_t head_size) {
  if (is_float(type)) return heads.to(type).to(DType::kF32);
  Tensor rounded = tape.allocate({heads.size() / head_size, head_size});
  tape.backend().fake_quantize(cache_grid(type), heads.reshaped(rounded.shape()), rounded);
  return rounded.reshaped(heads.shape());
}

}  // namespace

Variable add(Tape& tape, const Variable& left, const Variable& right) {
  expect_shape("add: the right side", right.value(), left.value().shape());
  Tensor sum = tape.allocate(left.value().shape());
  tape.backend().forward().add(left.value(), right.value(), sum);
  return tape.record(sum, {left, right},
                     [left = left.without_value(), right = right.without_value()](
                         Tape& tape, const Tensor& gradient) {
                       tape.accumulate(left, copy_of(tape, gradient));
                       tape.accumulate(right, gradient);
                     });
}

Variable scale(Tape& tape, const Variable& input, float factor) {
  Tensor output = copy_of(tape, input.value());
  tape.backend().forward().scale(factor, output);
  return tape.record(output, {input},
                     [factor, input = input.without_value()](Tape& tape, Tensor gradient) {
                       tape.backend().forward().scale(factor, gradient);
                       tape.accumulate(input, gradient);
                     });
}

// The slope is 1 - (output / limit)^2.
Variable soft_cap(Tape& tape, const Variable& input, float limit) {
  Tensor output = copy_of(tape, input.value());
  tape.backend().forward().soft_cap(limit, output);
  return tape.record(output, {input},
                     [=, input = input.without_value()](Tape& tape, Tensor gradient) {
                       Backend& backend = tape.backend().forward();
                       Tensor lost = copy_of(tape, gradient);
                       backend.gate(Gating::kPlain, output, lost);
                       backend.gate(Gating::kPlain, output, lost);
                       backend.scale(-1 / (limit * limit), lost);
                       backend.add(gradient, lost, gradient);
                       tape.accumulate(input, gradient);
                     });
}

Variable reshape(Tape& tape, const Variable& input, const Shape& shape) {
  return tape.record(input.value().reshaped(shape), {input},
                     [before = input.value().shape(), input = input.without_value()](
                         Tape& tape, const Tensor& gradient) {
                       tape.accumulate(input, gradient.reshaped(before));
                     });
}

Variable norm(Tape& tape, NormKind kind, float epsilon, const Variable& input, const Variable& gain,
              const Variable& bias) {
  const Tensor& x = input.value();
  expect_matrix("norm: the input", x);
  expect_shape("norm: the gain", gain.value(), {x.columns()});
  if (bias) expect_shape("norm: the bias", bias.value(), {x.columns()});
  const NormWeights weights = {kind, epsilon, gain.value(), bias.value()};
  Tensor output = tape.allocate(x.shape());
  tape.backend().forward().norm(weights, x, output);
  return tape.record(output, {input, gain, bias}, [=](Tape& tape, const Tensor& gradient) {
    Tensor input_gradient = tape.allocate(x.shape());
    Tensor gain_gradient = tape.allocate({x.columns()});
    tape.backend().norm_gradient(weights, x, gradient, input_gradient, gain_gradient);
    tape.accumulate(input, input_gradient);
    tape.accumulate(gain, gain_gradient);
    accumulate_bias(tape, bias, gradient);
  });
}

Variable activate(Tape& tape, Activation activation, const Variable& input,
                  const Variable& factor) {
  const Tensor& x = input.value();
  expect_matrix("activate: the input", x);
  if (factor) expect_shape("activate: the factor", factor.value(), x.shape());
  Tensor output = tape.allocate(x.shape());
  tape.backend().forward().activate(activation, x, factor.value(), output);
  if (!tape.tracks(input) && !tape.tracks(factor)) return Variable(output);
  // These two are the largest activations of a block.
  return tape.record(
      output, {input, factor},
      [activation, kept = tape.backend().narrowed(x),
       kept_factor = tape.backend().narrowed(factor.value()), input = input.without_value(),
       factor = factor.without_value()](Tape& tape, const Tensor& gradient) {
        TrainingBackend& backend = tape.backend();
        Tensor input_gradient = tape.allocate(kept.shape());
        Tensor factor_gradient = factor ? tape.allocate(kept.shape()) : Tensor();
        backend.activation_gradient(activation, backend.widened(kept), backend.widened(kept_factor),
                                    gradient, input_gradient, factor_gradient);
        tape.accumulate(input, input_gradient);
        tape.accumulate(factor, factor_gradient);
      });
}

Variable rotate(Tape& tape, const Variable& heads, int64_t head_size, const Tensor& rotations) {
  expect_matrix("rotate: the heads", heads.value());
  expect_matrix("rotate: the rotations", rotations);
  require(rotations.rows() == heads.value().rows() && rotations.columns() % 2 == 0 &&
              rotations.columns() <= head_size && heads.value().columns() % head_size == 0,
          "rotate: rotations {} do not fit heads {}", to_string(rotations.shape()),
          to_string(heads.value().shape()));
  Tensor output = copy_of(tape, heads.value());
  tape.backend().forward().rotate(rotations, head_size, output);
  return tape.record(output, {heads},
                     [=, heads = heads.without_value()](Tape& tape, Tensor gradient) {
                       tape.backend().rotate_back(rotations, head_size, gradient);
                       tape.accumulate(heads, gradient);
                     });
}

Variable attention(Tape& tape, const AttentionShape& shape, const std::vector<int64_t>& lengths,
                   DType kv_type, const Variable& queries, const Variable& keys,
                   const Variable& values) {
  expect_attention(shape, lengths, {queries.value(), keys.value(), values.value()});
  require(KvLayer::holds(kv_type), "attention: no cache holds {}", name_of(kv_type));

  std::vector<KvLayer> caches;
  caches.reserve(lengths.size());
  std::vector<SequenceRows> sequences;
  for (int64_t first = 0; const int64_t length : lengths) {
    sequences.push_back({&caches.emplace_back(kv_type, shape.kv_heads, shape.head_size, length,
                                              tape.backend().forward().device()),
                         first, length, 0});
    first += length;
  }
  Tensor output = tape.allocate(queries.value().shape());
  tape.backend().forward().attention(shape, queries.value(), keys.value(), values.value(),
                                     sequences, output);
  return tape.record(output, {queries, keys, values}, [=](Tape& tape, const Tensor& gradient) {
    const auto cached = [&](const Variable& x) {
      return as_cached(tape, x.value(), kv_type, shape.head_size);
    };
    accumulate_attention(tape, shape, lengths, {queries.value(), cached(keys), cached(values)},
                         gradient, {queries, keys, values});
  });
}

}  // namespace ingot::ops
