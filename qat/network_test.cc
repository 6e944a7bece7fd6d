// QAT on a network that is no language model. The first test is the whole workflow.

#include "runtime/network.h"

#include "core/autograd/adamw.h"
#include "core/autograd/ops.h"
#include "core/tensor_testing.h"
#include "core/testing.h"
#include "qat/lora.h"
#include "qat/prepare.h"
#include "runtime/cpu/training_backend.h"

namespace ingot::qat {
namespace {

using namespace ingot::testing;

// Linear layers of these widths, with SiLU between them.
class Perceptron final : public Module {
 public:
  Perceptron(const std::vector<int64_t>& widths, uint64_t seed) {
    for (size_t i = 1; i < widths.size(); ++i) {
      layers_.push_back(std::make_unique<Linear>(
          Variable::parameter(random_tensor({widths[i], widths[i - 1]}, 100 * seed + i,
                                            1 / std::sqrt(widths[i - 1]))),
          Variable::parameter(Tensor::zeros(DType::kF32, {widths[i]}))));
    }
  }

  Variable forward(Tape& tape, const Tensor& input) {
    Variable x = layers_[0]->forward(tape, Variable(input));
    for (size_t i = 1; i < layers_.size(); ++i)
      x = layers_[i]->forward(tape, ops::activate(tape, Activation::kSilu, x));
    return x;
  }

  void visit(ModuleVisitor& visitor) override {
    for (size_t i = 0; i < layers_.size(); ++i) visitor.linear(format("layer{}", i), layers_[i]);
  }

 private:
  std::vector<std::unique_ptr<Linear>> layers_;
};

// Points, each labelled by the largest of its first four coordinates. Three of those are then
// multiplied by `skew`.
struct Examples {
  Examples(int64_t count, uint64_t seed, float skew = 1)
      : points(random_tensor({count, 32}, seed)) {
    for (int64_t i = 0; i < count; ++i) {
      float* point = points.row(i);
      labels.push_back(static_cast<int32_t>(std::max_element(point, point + 4) - point));
      for (float& value : std::span(point + 1, 3)) value *= skew;
    }
  }

  Tensor points;
  std::vector<int32_t> labels;
};

void train(Perceptron& network, Tape& tape, int steps, uint64_t seed, float skew = 1) {
  AdamW optimizer(network.parameters());
  const WarmupCosine schedule = {0.02f, 10, steps};
  for (int step = 0; step < steps; ++step) {
    const Examples batch(64, seed + step, skew);
    tape.backward(ops::cross_entropy(tape, network.forward(tape, batch.points), batch.labels));
    optimizer.step(schedule.at(step), tape.backend());
  }
}

// What a product runs, for two layers. It needs nothing of training.
Tensor run(const runtime::Network& network, Backend& backend, const Tensor& points) {
  const Tensor hidden = network.linear(backend, "layer0", points);
  Tensor activated = Tensor::empty(DType::kF32, hidden.shape());
  backend.activate(Activation::kSilu, hidden, {}, activated);
  return network.linear(backend, "layer1", activated);
}

float loss_of(Tape& tape, const Tensor& logits, const Examples& examples) {
  return ops::cross_entropy(tape, Variable(logits), examples.labels).value().data()[0];
}

TEST(OwnNetwork, IsPreparedTrainedConvertedAndRun) {
  Tape tape(cpu::make_training_backend({2}));
  Perceptron network({32, 64, 4}, 1);
  prepare(network, Scheme::preset("8da4w"));
  train(network, tape, 300, 1000);
  const auto path = scratch_folder() / "network.ingot";
  convert(network, tape.backend().forward().threads()).save(path);

  const Examples unseen(500, 1);
  const Tensor logits = run(runtime::Network::open(path), *cpu::make_backend(), unseen.points);
  EXPECT_TRUE(Identical(logits, network.forward(tape, unseen.points).value()));
  EXPECT_LT(loss_of(tape, logits, unseen), 0.15);  // Guessing gives 1.39.
}

TEST(OwnNetwork, RefusesWhatDoesNotFit) {
  const auto backend = cpu::make_backend();
  Perceptron network({32, 4}, 1);
  EXPECT_THAT([&] { add_lora(network); }, FailsWith(ErrorCode::kInvalidArgument, "prepare"));
  prepare(network, Scheme::preset("w4a8"));
  const runtime::Network shipped = convert(network, backend->threads());
  EXPECT_THAT([&] { shipped.linear(*backend, "layer7", random_tensor({1, 32}, 1)); },
              FailsWith(ErrorCode::kNotFound, "no layer7.weight"));
  EXPECT_THAT([&] { shipped.linear(*backend, "layer0", random_tensor({1, 31}, 1)); },
              FailsWith(ErrorCode::kInvalidArgument, "rows of 32 values"));
}

// Three of the inputs are ten times too large, so their weights are small, and round badly.
TEST(OwnNetwork, QatBeatsTrainingInFloatAndThenRounding) {
  Scheme scheme = Scheme::preset("8da4w");
  scheme.linear.inputs.reset();
  constexpr float kSkew = 10;
  for (const uint64_t seed : {1, 2, 3}) {
    std::vector<float> losses;
    for (const bool quantizes : {false, true}) {
      Tape tape(cpu::make_training_backend({1}));
      tape.set_quantizing(quantizes);
      Perceptron network({32, 32, 4}, seed);
      prepare(network, scheme);
      train(network, tape, 600, 1000 * seed, kSkew);
      Backend& backend = tape.backend().forward();
      const Examples unseen(2000, seed, kSkew);
      losses.push_back(
          loss_of(tape, run(convert(network, backend.threads()), backend, unseen.points), unseen));
    }
    EXPECT_LT(losses[1], 0.9 * losses[0]) << "seed " << seed;
  }
}

TEST(OwnNetwork, LorasScratchDoesNotGrowWithDepth) {
  constexpr int64_t kWidth = 512;
  const auto peak_bytes = [&](size_t layers) {
    Tape tape(cpu::make_training_backend({1}));
    Perceptron network(std::vector(layers + 1, kWidth), 1);
    prepare(network, Scheme::preset("w4a8"));
    add_lora(network, 4);
    tape.backward(
        ops::cross_entropy(tape, network.forward(tape, random_tensor({1, kWidth}, 1)), {{0}}));
    return tape.backend().buffers().peak_bytes();
  };
  constexpr int64_t kMatrixBytes = 4 * kWidth * kWidth;
  EXPECT_GE(peak_bytes(2), kMatrixBytes);
  EXPECT_LT(peak_bytes(8), peak_bytes(2) + kMatrixBytes / 4);
}

}  // namespace
}  // namespace ingot::qat
