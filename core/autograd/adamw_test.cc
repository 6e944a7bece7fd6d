#include "core/autograd/adamw.h"
#include "core/autograd/reference_training_backend.h"
#include "core/reference_backend.h"
#include "core/tensor_testing.h"
#include "core/testing.h"

namespace ingot {
namespace {

using namespace ingot::testing;

// The update itself is compared with PyTorch's in //qat:language_model_test.

TEST(AdamW, AGradientThatIsNotFiniteChangesNothing) {
  ReferenceTrainingBackend backend(std::make_shared<ReferenceBackend>(1));
  const Variable good = Variable::parameter(random_tensor({3}, 1));
  const Variable bad = Variable::parameter(random_tensor({1}, 2));
  AdamW optimizer({{"a", good}, {"b", bad}});
  good.gradient() = random_tensor({3}, 3);
  bad.gradient() = nan_tensor({1});
  EXPECT_THAT([&] { optimizer.step(1, backend); }, FailsWith(ErrorCode::kNumeric, "gradient of b"));
  EXPECT_TRUE(Identical(good.value(), random_tensor({3}, 1)));
  EXPECT_EQ(optimizer.state().steps, 0);
}

TEST(AdamW, LaterStepsFollowTheFormula) {
  ReferenceTrainingBackend backend(std::make_shared<ReferenceBackend>(1));
  const Variable x = Variable::parameter(tensor_of<float>({0}, {1}));
  AdamW optimizer({{"x", x}}, {.beta1 = 0.5, .beta2 = 0.75, .max_gradient_norm = 0});
  for (const float gradient : {4.0f, -8.0f}) {
    x.gradient() = tensor_of<float>({gradient}, {1});
    EXPECT_EQ(optimizer.step(1, backend), std::abs(gradient));
  }
  EXPECT_NEAR(x.value().data()[0], -1 + (3 / 0.75) / std::sqrt(19 / 0.4375), 1e-6);
}

TEST(AdamW, EachGroupMovesAtItsOwnRate) {
  ReferenceTrainingBackend backend(std::make_shared<ReferenceBackend>(1));
  const Variable x = Variable::parameter(Tensor::zeros(DType::kF32, {2, 3}));
  x.gradient() = tensor_of<float>({-1, -2, -3, -4, -5, 6}, {2, 3});
  const RelativeRate rate = {10, {tensor_of<float>({1, 2, 3, 4}, {2, 2}), 2}};
  AdamW({{"x", x}}, {.rates = {{"x", rate}}}).step(0.1f, backend);
  EXPECT_TRUE(Near(x.value(), tensor_of<float>({1, 1, 2, 3, 3, -4}, {2, 3}), 1e-5));
}

TEST(AdamW, DoesNotDependOnThreads) {
  const auto updated = [](int size) {
    ReferenceTrainingBackend backend(std::make_shared<ReferenceBackend>(size));
    const Variable x = Variable::parameter(random_tensor({100003}, 1));
    x.gradient() = random_tensor({100003}, 2);
    AdamW({{"x", x}}, {.epsilon = 0.01f}).step(0.1f, backend);
    return x.value();
  };
  EXPECT_TRUE(Identical(updated(1), updated(5)));
}

// Its size is a factor of the row times one of the column, which lean moments hold exactly.
Tensor signs_times_margins(const Shape& shape, uint64_t seed) {
  Tensor gradient = random_tensor(shape, seed);
  for (int64_t i = 0; i < shape[0]; ++i) {
    for (int64_t j = 0; j < shape[1]; ++j)
      gradient.row(i)[j] =
          std::copysign(std::ldexp(1.0f, -(i % 5 + j % 7)), gradient.row(i)[j] + 0.5f);
  }
  return gradient;
}

TEST(LeanAdamW, FollowsAdamWWhereMarginsTellAllOnAnyThreads) {
  const auto trained = [](bool is_lean, int threads) {
    ReferenceTrainingBackend backend(std::make_shared<ReferenceBackend>(threads));
    const Variable x = Variable::parameter(random_tensor({150, 70}, 1));
    AdamW optimizer({{"x", x}}, {.weight_decay = 0.01f,
                                 .rates = {{"x", {2, {random_tensor({150, 3}, 2), 32}}}},
                                 .is_lean = is_lean});
    for (uint64_t step = 0; step < 30; ++step) {
      x.gradient() = signs_times_margins({150, 70}, step);
      optimizer.step(0.1f, backend);
    }
    return x.value();
  };
  EXPECT_TRUE(Near(trained(true, 1), trained(false, 1), 0, 0.06));
  EXPECT_TRUE(Identical(trained(true, 1), trained(true, 3)));
}

TEST(LeanAdamW, AMeanDiesAwayAndTakesAByte) {
  ReferenceTrainingBackend backend(std::make_shared<ReferenceBackend>(1));
  const Variable x = Variable::parameter(Tensor::zeros(DType::kF32, {32, 32}));
  AdamW optimizer({{"x", x}}, {.is_lean = true});
  for (int step = 0; step < 100; ++step) {
    x.gradient() = random_tensor({32, 32}, 1, step == 0 ? 1 : 0);
    optimizer.step(1, backend);
  }
  const Tensor& mean = optimizer.state().moments.at("x.mean");
  EXPECT_TRUE(Identical(mean, Tensor::zeros(DType::kI8, {32, 32})));
  EXPECT_TRUE(std::isfinite(largest_magnitude(x.value().values())));
}

TEST(LeanAdamW, NarrowedGradientsAddUpAndANaNChangesNothing) {
  ReferenceTrainingBackend backend(std::make_shared<ReferenceBackend>(1));
  const Variable x = Variable::parameter(Tensor::zeros(DType::kF32, {32, 32}));
  AdamW optimizer({{"x", x}}, {.is_lean = true});
  x.gradient() = nan_tensor({32, 32});
  EXPECT_THAT([&] { optimizer.step(1, backend); }, FailsWith(ErrorCode::kNumeric, "gradient of x"));
  EXPECT_EQ(largest_magnitude(x.value().values()), 0);
  for (const float part : {1.0f, 2.0f}) {
    x.gradient() = tensor_of(std::vector(1024, part), {32, 32});
    optimizer.narrow_gradient(x, backend);
    EXPECT_FALSE(x.gradient());
  }
  EXPECT_EQ(optimizer.step(1, backend), 3 * 32);
}

TEST(WarmupCosine, RisesAndThenFalls) {
  const WarmupCosine schedule = {.peak = 2, .warmup_steps = 3, .steps = 13};
  EXPECT_FLOAT_EQ(schedule.at(0), 0.5);
  EXPECT_FLOAT_EQ(schedule.at(3), 2);
  EXPECT_FLOAT_EQ(schedule.at(8), 1);
  EXPECT_GT(schedule.at(12), 0);
}

}  // namespace
}  // namespace ingot
