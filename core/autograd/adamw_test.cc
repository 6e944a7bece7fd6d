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

TEST(WarmupCosine, RisesAndThenFalls) {
  const WarmupCosine schedule = {.peak = 2, .warmup_steps = 3, .steps = 13};
  EXPECT_FLOAT_EQ(schedule.at(0), 0.5);
  EXPECT_FLOAT_EQ(schedule.at(3), 2);
  EXPECT_FLOAT_EQ(schedule.at(8), 1);
  EXPECT_GT(schedule.at(12), 0);
}

}  // namespace
}  // namespace ingot
