#include "core/autograd/ops.h"
#include "core/autograd/reference_training_backend.h"
#include "core/io/safetensors.h"
#include "core/reference_backend.h"
#include "core/rotary.h"
#include "core/tensor_testing.h"
#include "core/testing.h"

namespace ingot {
namespace {

using namespace ingot::testing;

using Inputs = std::vector<Variable>;
using Function = std::function<Variable(Tape&, const Inputs&)>;

Tape make_tape(Tape::Mode mode = Tape::Mode::kRecord) {
  return Tape(std::make_shared<ReferenceTrainingBackend>(std::make_shared<ReferenceBackend>()),
              mode);
}

// A scalar whose gradient by `x` is `weights`.
Variable weighted_sum(Tape& tape, const Variable& x, const Tensor& weights) {
  double sum = 0;
  for (int64_t i = 0; i < weights.size(); ++i)
    sum += double{x.value().data()[i]} * weights.data()[i];
  return tape.record(tensor_of<float>({static_cast<float>(sum)}, {}), {x},
                     [=](Tape& tape, const Tensor&) { tape.accumulate(x, weights.clone()); });
}

// Central differences with a step of 0.01 in f32 are good to about 1e-3 of the largest gradient.
void expect_finite_differences(const std::vector<Shape>& shapes, const Function& function) {
  constexpr float kStep = 0.01f;
  Inputs inputs;
  for (const Shape& shape : shapes) {
    inputs.push_back(Variable::parameter(random_tensor(shape, inputs.size())));
  }
  const auto loss = [&](Tape& tape) {
    const Variable output = function(tape, inputs);
    return weighted_sum(tape, output, random_tensor(output.value().shape(), 99));
  };
  Tape tape = make_tape();
  tape.backward(loss(tape));
  Tape probe = make_tape(Tape::Mode::kForwardOnly);
  for (const Variable& input : inputs) {
    Tensor slopes = nan_tensor(input.value().shape());
    for (int64_t i = 0; i < slopes.size(); ++i) {
      float& value = input.mutable_value().data()[i];
      const float start = value;
      value = start + kStep;
      const float above = loss(probe).value().data()[0];
      value = start - kStep;
      slopes.data()[i] = (above - loss(probe).value().data()[0]) / (2 * kStep);
      value = start;
    }
    EXPECT_TRUE(Near(input.gradient(), slopes, 0, 2e-3)) << "input " << &input - inputs.data();
  }
}

TEST(Gradients, Linear) {
  expect_finite_differences({{3, 5}, {4, 5}, {4}}, [](Tape& tape, const Inputs& x) {
    return ops::linear(tape, x[0], x[1], x[2]);
  });
}

TEST(Gradients, TiedEmbeddingWithRepeatedIds) {
  expect_finite_differences({{4, 3}}, [](Tape& tape, const Inputs& x) {
    return ops::linear(tape, ops::embed(tape, x[0], x[0].value(), {{2, 0, 2}}), x[0], {});
  });
}

TEST(Gradients, AddWithSharedInputs) {
  expect_finite_differences({{2, 3}, {2, 3}}, [](Tape& tape, const Inputs& x) {
    const Variable twice = ops::add(tape, x[0], x[0]);
    return ops::add(tape, ops::add(tape, twice, x[1]), twice);
  });
}

TEST(Gradients, Norms) {
  for (const NormKind kind : {NormKind::kRms, NormKind::kLayer}) {
    expect_finite_differences({{3, 7}, {7}, {7}}, [=](Tape& tape, const Inputs& x) {
      return ops::norm(tape, kind, 0.1f, x[0], x[1], x[2]);
    });
  }
}

TEST(Gradients, Activations) {
  for (const Activation kind : {Activation::kSilu, Activation::kGeluTanh, Activation::kGelu}) {
    expect_finite_differences({{3, 7}, {3, 7}}, [=](Tape& tape, const Inputs& x) {
      return ops::activate(tape, kind, ops::activate(tape, kind, x[0]), x[1]);
    });
  }
}

TEST(Gradients, SoftCap) {
  expect_finite_differences(
      {{3, 7}}, [](Tape& tape, const Inputs& x) { return ops::soft_cap(tape, x[0], 1.5f); });
}

TEST(Gradients, RotatedGroupedAttention) {
  expect_finite_differences({{6, 16}, {6, 8}, {6, 8}}, [](Tape& tape, const Inputs& x) {
    const Tensor rotations = rotary_rotations({{0, 1, 2, 0, 0, 1}}, 4, 10);
    return ops::attention(tape, {4, 2, 4}, {3, 1, 2}, DType::kF32,
                          ops::rotate(tape, x[0], 4, rotations),
                          ops::rotate(tape, x[1], 4, rotations), x[2]);
  });
}

TEST(Gradients, SlicesAndGates) {
  expect_finite_differences({{3, 12}, {3, 2}}, [](Tape& tape, const Inputs& x) {
    const Variable product = ops::gate(tape, Gating::kPlain, ops::slice(tape, x[0], {0, 3, 6}),
                                       ops::slice(tape, x[0], {2, 3, 6}));
    return ops::gate(tape, Gating::kSigmoid, product, x[1]);
  });
}

TEST(Gradients, ConvolutionOfManySequences) {
  expect_finite_differences({{16, 3}, {3, 4}, {3}}, [](Tape& tape, const Inputs& x) {
    return ops::convolve(tape, {6, 1, 2, 1, 1, 1, 1, 1, 2}, x[0], x[1], x[2]);
  });
}

// The first sequence is three spans of saved states.
TEST(Gradients, DeltaRule) {
  expect_finite_differences(
      {{36, 32}, {36, 4}, {36, 4}, {4}, {4}}, [](Tape& tape, const Inputs& x) {
        return ops::delta_rule(tape, {2, 4, 5, 3}, {33, 1, 2}, {x[0], x[1], x[2], x[3], x[4]});
      });
}

TEST(Gradients, RowsAddedToAnEmbedding) {
  expect_finite_differences({{5, 4}, {2, 4}}, [](Tape& tape, const Inputs& x) {
    const std::vector<int32_t> ids = {3, 1};
    Tensor sum = x[0].value().clone();
    tape.backend().add_to_rows(x[1].value(), ids, sum);
    return ops::embed(tape, ops::with_added_rows(tape, x[0], ids, x[1]), sum, {{3, 0, 3}});
  });
}

TEST(Gradients, Losses) {
  expect_finite_differences({{3, 6}}, [](Tape& tape, const Inputs& x) {
    return ops::cross_entropy(tape, x[0], {{5, kIgnoredTarget, 0}});
  });
  expect_finite_differences({{3, 6}}, [](Tape& tape, const Inputs& x) {
    return ops::kl_divergence(tape, x[0], random_tensor({3, 6}, 7));
  });
  expect_finite_differences({{4, 6}}, [](Tape& tape, const Inputs& x) {
    return ops::kl_divergence(tape, x[0], random_tensor({4, 6}, 7),
                              {{kIgnoredTarget, 0, kIgnoredTarget, kIgnoredTarget}});
  });
}

TEST(Losses, HaveTheirTextbookValues) {
  Tape tape = make_tape();
  const Variable even = Variable::parameter(tensor_of<float>({5, 5}, {1, 2}));
  const Tensor three_to_one = tensor_of<float>({std::log(3.0f), 0}, {1, 2});
  EXPECT_NEAR(ops::cross_entropy(tape, even, {{1}}).value().data()[0], std::log(2), 1e-6);
  EXPECT_NEAR(ops::kl_divergence(tape, even, three_to_one).value().data()[0],
              0.75 * std::log(1.5) + 0.25 * std::log(0.5), 1e-6);
  const Variable masked = ops::cross_entropy(tape, even, {{kIgnoredTarget}});
  tape.backward(masked);
  EXPECT_EQ(masked.value().data()[0], 0);
  EXPECT_TRUE(Near(even.gradient(), Tensor::zeros(DType::kF32, {1, 2}), 0));
}

TEST(Losses, KlIsTheMeanOverTheRowsThatCount) {
  Tape tape = make_tape();
  const Variable logits = Variable::parameter(random_tensor({3, 6}, 1));
  const Tensor reference = random_tensor({3, 6}, 2);
  const Variable middle = Variable::parameter(logits.value().slice_rows(1, 1));
  EXPECT_EQ(ops::kl_divergence(tape, logits, reference, {{kIgnoredTarget, 0, kIgnoredTarget}})
                .value()
                .data()[0],
            ops::kl_divergence(tape, middle, reference.slice_rows(1, 1)).value().data()[0]);
  const Variable none = ops::kl_divergence(tape, logits, reference, std::vector(3, kIgnoredTarget));
  tape.backward(none);
  EXPECT_EQ(none.value().data()[0], 0);
  EXPECT_TRUE(Near(logits.gradient(), Tensor::zeros(DType::kF32, {3, 6}), 0));
}

TEST(QuantizedLinear, MatchesTorchaosOutputAndPassesGradientsStraightThrough) {
  const TensorMap golden = read_safetensors("testdata/quantizers/golden.safetensors").tensors;
  const LayerScheme grids = Scheme::preset("8da4w").linear;
  for (const bool fused : {true, false}) {
    Tape tape = make_tape();
    const Variable x = Variable::parameter(golden.at("input"));
    const Variable w = Variable::parameter(golden.at("weight"));
    const PackedMatrix packed =
        PackedMatrix::quantize(w.value(), grids.weights, tape.backend().forward().threads());
    const Variable y =
        fused ? ops::quantized_linear(tape, x, w, {}, packed, grids.inputs)
              : ops::linear(tape, ops::fake_quantize(tape, x, grids.inputs.value_or(QuantSpec())),
                            ops::fake_quantize(tape, w, grids.weights), {});
    tape.backward(weighted_sum(tape, y, golden.at("output_gradient")));
    EXPECT_TRUE(Near(y.value(), golden.at("8da4w.32.output"), 0, 2e-6));
    EXPECT_TRUE(Near(x.gradient(), golden.at("8da4w.32.ste_input_gradient"), 0, 2e-6));
    EXPECT_TRUE(Near(w.gradient(), golden.at("8da4w.32.ste_weight_gradient"), 0, 2e-6));
  }
}

TEST(Tape, RefusesMisuse) {
  Tape tape = make_tape(Tape::Mode::kForwardOnly);
  const Variable x = Variable::parameter(random_tensor({2, 3}, 1));
  const Variable other(random_tensor({2, 4}, 1));
  const auto bad = ErrorCode::kInvalidArgument;
  EXPECT_THAT([&] { ops::linear(tape, x, other, {}); }, FailsWith(bad, "[2, 3], not [2, 4]"));
  EXPECT_THAT([&] { ops::embed(tape, x, x.value(), {{2}}); }, FailsWith(bad, "no row 2"));
  EXPECT_THAT([&] { ops::cross_entropy(tape, x, {{0, 3}}); }, FailsWith(bad, "no target 3"));
  EXPECT_THAT([&] { tape.backward(x); }, FailsWith(bad, "one element"));
  EXPECT_THAT([&] { tape.backward(ops::cross_entropy(tape, x, {{0, 1}})); },
              FailsWith(bad, "no record"));
}

TEST(Tape, RecomputingKeepsNoActivation) {
  Tape tape(std::make_shared<ReferenceTrainingBackend>(std::make_shared<ReferenceBackend>()));
  const Variable x = Variable::parameter(random_tensor({1, 1}, 1));
  std::vector<std::weak_ptr<float>> activations;
  const Variable y = tape.recompute(x, [&](Tape& on, const Variable& input) {
    const auto memory = std::make_shared<float>(2);
    activations.push_back(memory);
    return ops::linear(on, input, Variable(Tensor(DType::kF32, {1, 1}, memory.get(), memory)), {});
  });
  EXPECT_TRUE(activations.at(0).expired());
  tape.backward(y);
  EXPECT_EQ(x.gradient().data()[0], 2);
}

TEST(Tape, GoesBackFromAGivenGradient) {
  const Variable weight = Variable::parameter(tensor_of<float>({1, 2}, {1, 2}));
  const Variable input(tensor_of<float>({3, 4, 5, 6}, {2, 2}));
  Tape tape = make_tape();
  const Variable output = ops::linear(tape, input, weight, {});
  EXPECT_THAT([&] { tape.backward_from(output, random_tensor({1, 2}, 1)); },
              FailsWith(ErrorCode::kInvalidArgument, "a gradient of shape"));
  tape.backward_from(output, tensor_of<float>({1, -2}, {2, 1}));
  EXPECT_TRUE(Identical(weight.gradient(), tensor_of<float>({-7, -8}, {1, 2})));
}

TEST(Tape, ALossInPiecesHasTheWholeOnesGradientsAndCompletesEachParameterOnce) {
  const std::vector<int32_t> ids = {0, 4, 2, 2, 1, 3, 0};
  const std::vector<int32_t> targets = {1, 0, 3, 4, 4, 2, 1};
  Tensor whole_gradient;
  double whole_loss = 0;
  for (const int64_t rows_at_once : {0, 7, 3, 1}) {
    const Variable table = Variable::parameter(random_tensor({5, 6}, 1));
    const auto loss_of = [&](Tape& on, const Variable& rows, int64_t first) {
      return ops::cross_entropy(on, ops::linear(on, rows, table, {}),
                                std::span(targets).subspan(first, rows.value().rows()));
    };
    Tape tape = make_tape();
    const Variable rows = ops::embed(tape, table, table.value(), ids);
    if (rows_at_once == 0) {
      const Variable loss = loss_of(tape, rows, 0);
      tape.backward(loss, 0.5f);
      whole_loss = loss.value().data()[0];
      whole_gradient = table.gradient();
      continue;
    }
    int completions = 0;
    const auto listener = [&](const Variable& variable) {
      if (variable != table) return;
      ++completions;
      EXPECT_TRUE(Near(table.gradient(), whole_gradient, 1e-6));
    };
    EXPECT_NEAR(tape.backward_in_pieces(rows, rows_at_once, loss_of, 0.5f, listener), whole_loss,
                1e-5);
    EXPECT_EQ(completions, 1);
  }
}

}  // namespace
}  // namespace ingot
