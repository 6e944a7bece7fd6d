#include "ptq/methods/method.h"
#include <numeric>

#include "core/quant/grids.h"
#include "core/tensor_testing.h"
#include "core/testing.h"
#include "ptq/methods/input_factor.h"
#include "runtime/cpu/training_backend.h"

namespace ingot::ptq {
namespace {

using namespace ingot::testing;

// One layer, with correlated inputs of very different sizes.
class Methods : public ::testing::Test {
 protected:
  Methods() {
    backend_->matmul({random_tensor({kTokens, 40}, 1)}, {random_tensor({40, kInputs}, 2, 0.15)},
                     inputs_);
    backend_->forward().add(inputs_, random_tensor(inputs_.shape(), 3, 0.3), inputs_);
    for (int64_t i = 0; i < inputs_.size(); i += 20) inputs_.data()[i] *= 8;
  }

  Solution solve(const Method& method, const QuantSpec& grid) {
    Observer observer(kInputs, false);
    observer.observe(inputs_, *backend_);
    return method.solve({{{weight_, grid, "a layer", second_moment()}}, &observer, {}, 0.5},
                        *backend_);
  }

  Tensor second_moment() {
    Tensor product = Tensor::zeros(DType::kF32, {kInputs, kInputs});
    backend_->add_second_moment(inputs_, product);
    make_symmetric(product);
    return product;
  }

  Tensor outputs(const LinearWeights& layer, const Tensor& inputs) {
    Tensor result = nan_tensor({kTokens, weight_.rows()});
    backend_->forward().linear(inputs, {{{&layer, &result}}});
    return result;
  }

  double error(const Solution& solution, const std::optional<QuantSpec>& input_grid = {}) {
    const Tensor wanted = outputs({weight_}, inputs_);
    const Tensor actual = outputs({.weight = solution.weights[0],
                                   .inputs = input_grid,
                                   .input_scales = solution.input_scales},
                                  inputs_);
    double sum = 0;
    for (int64_t i = 0; i < actual.size(); ++i)
      sum += std::pow(actual.data()[i] - wanted.data()[i], 2);
    return sum;
  }

  static constexpr int64_t kTokens = 600;
  static constexpr int64_t kInputs = 160;
  std::shared_ptr<TrainingBackend> backend_ = cpu::make_training_backend({2});
  Tensor weight_ = random_tensor({70, kInputs}, 4);
  Tensor inputs_ = nan_tensor({kTokens, kInputs});
};

TEST_F(Methods, CalibratedOnesBeatRoundingOnEveryPresetsWeights) {
  for (const std::string_view preset : Scheme::preset_names()) {
    const QuantSpec grid = Scheme::preset(preset).linear.weights;
    const double rounded = error(solve(kRtn, grid));
    EXPECT_LT(error(solve(kGptq, grid)), 0.5 * rounded) << preset;
    EXPECT_LE(error(solve(kAwq, grid)), rounded) << preset;
  }
  const QuantSpec int4 = Scheme::preset("int4").linear.weights;
  EXPECT_LT(error(solve(kAwq, int4)), 0.7 * error(solve(kRtn, int4)));
}

TEST_F(Methods, CalibratedOnesBeatRoundingWithEveryKindOfScale) {
  using namespace grids;
  for (const QuantSpec& grid : {byte_scaled(kNl2), byte_scaled(kNl3, 64), byte_scaled(kInt6, 256),
                                kQ5Min, kIq4Xs, kQ2K, kQ3K, kQ4K, kQ6K}) {
    const double rounded = error(solve(kRtn, grid));
    EXPECT_LT(error(solve(kGptq, grid)), 0.5 * rounded) << to_string(grid);
    EXPECT_LT(error(solve(kAwq, grid)), rounded) << to_string(grid);
  }
}

TEST_F(Methods, EachBitLeavesLessThanAThirdOfTheError) {
  using namespace grids;
  double coarser = INFINITY;
  for (const NumberFormat format : {kNl2, kNl3, kNl4, kInt5, kInt6}) {
    const double own = error(solve(kGptq, byte_scaled(format)));
    EXPECT_LT(own, coarser / 3) << facts_of(format).name;
    coarser = own;
  }
}

// Plain rounding gives a group's extreme the level of largest magnitude, which these never use.
TEST_F(Methods, GptqFindsWeightsThatLieOnMirroredLevels) {
  for (int64_t i = 0; i < weight_.size(); ++i) {
    const auto code = static_cast<int8_t>(1 + i % 15);
    weight_.data()[i] = value_of(NumberFormat::kIq4, code) / 128;
  }
  inputs_ = random_tensor(inputs_.shape(), 5);
  EXPECT_LT(error(solve(kGptq, grids::kIq4Nl)), 0.1 * error(solve(kRtn, grids::kIq4Nl)));
}

TEST_F(Methods, ScaleSearchLowersTheWeightsError) {
  inputs_ = Tensor::zeros(DType::kF32, inputs_.shape());
  for (int64_t i = 0; i < kInputs; ++i) inputs_.row(i)[i] = 1;
  for (const char* preset : {"w4a8", "int4wo", "int4", "fp4", "fp8_blockwise_real_quant"}) {
    const QuantSpec grid = Scheme::preset(preset).linear.weights;
    EXPECT_LT(error(solve(kMse, grid)), error(solve(kRtn, grid))) << preset;
  }
}

TEST_F(Methods, SmoothingHelpsInt8Activations) {
  const QuantSpec grid = Scheme::preset("int8").linear.weights;
  EXPECT_LT(error(solve(kSmoothQuant, grid), grids::kTorchaoInt8),
            0.6 * error(solve(kRtn, grid), grids::kTorchaoInt8));
}

TEST_F(Methods, TheFactorGivesBackTheMomentAndKeepsGroupsTogether) {
  const Tensor moment = second_moment();
  const InputFactor factor(moment, kTokens, 32, backend_->forward().threads());
  const std::vector<int64_t>& order = factor.order();
  const Tensor root = factor.root();
  for (int64_t i = 0; i < kInputs; ++i) {
    EXPECT_EQ(order[i] / 32, order[i - i % 32] / 32);
    EXPECT_TRUE(
        std::equal(factor.lower().row(i), factor.lower().row(i) + i + 1, root.row(order[i])));
    for (int64_t j = 0; j < i; ++j) {
      ASSERT_NEAR(std::inner_product(root.row(i), root.row(i) + kInputs, root.row(j), 0.0),
                  moment.row(i)[j], 1e-4 * std::sqrt(moment.row(i)[i] * moment.row(j)[j]));
    }
  }
}

TEST_F(Methods, GptqDoesNotFitTheChanceCorrelationsOfFewTokens) {
  constexpr int64_t kFew = 100;
  inputs_ = random_tensor(inputs_.shape(), 5);
  Tensor moment = Tensor::zeros(DType::kF32, {kInputs, kInputs});
  backend_->add_second_moment(inputs_.slice_rows(0, kFew), moment);
  make_symmetric(moment);
  const auto error_for = [&](int64_t tokens) {
    return error(kGptq.solve(
        {.layers = {{weight_, grids::kQ4, "a layer", moment}}, .tokens = tokens}, *backend_));
  };
  // The two are scored on all tokens, most of which neither has seen.
  EXPECT_LT(error_for(kFew), error_for(0));
}

TEST_F(Methods, ADeadChannelAndAHugeOneDoNoHarm) {
  for (int64_t row = 0; row < kTokens; ++row) {
    inputs_.row(row)[3] = 0;
    inputs_.row(row)[5] = 6e4;
  }
  const QuantSpec grid = Scheme::preset("int4").linear.weights;
  const double rounded = error(solve(kRtn, grid));
  for (const Method* method : {&kAwq, &kGptq, &kSmoothQuant})
    EXPECT_LE(error(solve(*method, grid)), rounded);

  inputs_ = Tensor::zeros(DType::kF32, inputs_.shape());
  for (const Method* method : {&kAwq, &kGptq, &kSmoothQuant})
    EXPECT_EQ(error(solve(*method, grid)), 0);
}

}  // namespace
}  // namespace ingot::ptq
