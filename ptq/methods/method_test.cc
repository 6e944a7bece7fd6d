#include "ptq/methods/method.h"
#include "core/quant/grids.h"
#include "core/tensor_testing.h"
#include "core/testing.h"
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

  Solution solve(const Method& method, const QuantSpec& grid, Moments moments = {}) {
    Observer observer(kInputs, false);
    observer.observe(inputs_, *backend_);
    moments.inputs = times_inputs(inputs_);
    return method.solve({{{weight_, grid}}, &observer, &moments, {}, 0.5}, *backend_);
  }

  Tensor times_inputs(const Tensor& left) {
    Tensor product = nan_tensor({left.columns(), kInputs});
    backend_->matmul({left, true}, {inputs_}, product);
    return product;
  }

  Tensor outputs(const LinearWeights& layer, const Tensor& inputs) {
    Tensor result = nan_tensor({kTokens, weight_.rows()});
    backend_->forward().linear(inputs, {{{&layer, &result}}});
    return result;
  }

  double error(const Solution& solution, const std::optional<QuantSpec>& input_grid = {},
               Tensor wanted = {}) {
    if (!wanted) wanted = outputs({weight_}, inputs_);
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

TEST_F(Methods, GptqMakesUpForErrorsInItsInputs) {
  // The float model's inputs are a fifth larger than those that the layer gets.
  Tensor missing = inputs_.clone();
  for (float& value : missing.values()) value *= 0.2f;
  Tensor exact = nan_tensor(inputs_.shape());
  backend_->forward().add(inputs_, missing, exact);
  const Tensor wanted = outputs({weight_}, exact);
  const double uncorrected = error(solve(kGptq, grids::kQ4), {}, wanted);
  EXPECT_LT(error(solve(kGptq, grids::kQ4, {.input_errors = times_inputs(missing)}), {}, wanted),
            0.5 * uncorrected);
  EXPECT_LT(error(solve(kGptq, grids::kQ4, {.wanted_outputs = times_inputs(wanted)}), {}, wanted),
            0.5 * uncorrected);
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
