#include "qat/error_moments.h"

#include "core/tensor_testing.h"
#include "core/testing.h"
#include "runtime/cpu/training_backend.h"

namespace ingot::qat {
namespace {

using namespace ingot::testing;

// More than one band of the Cholesky factor.
constexpr int64_t kInputs = 150;
constexpr int64_t kTokens = 4000;

class Correcting : public ::testing::Test {
 protected:
  Tensor times_transposed(const Tensor& left, const Tensor& right) {
    Tensor product = nan_tensor({left.rows(), right.rows()});
    backend_->matmul({left}, {right, true}, product);
    return product;
  }

  // With inputs that are correlated, and errors that follow from them.
  ErrorMoments moments(const std::function<Tensor(Tensor&)>& errors_of) {
    Tensor mixing = random_tensor({kInputs, kInputs}, 7, 0.03);
    for (int64_t i = 0; i < kInputs; ++i) mixing.row(i)[i] += 1;
    ErrorMoments sums(kInputs, weight_.rows(), *backend_);
    for (const int fold : {0, 1}) {
      Tensor inputs = times_transposed(random_tensor({kTokens, kInputs}, fold), mixing);
      const Tensor errors = errors_of(inputs);
      sums.add(inputs, errors, std::vector(kTokens, 2.0f), fold);
    }
    sums.finish(*alone(), 2 * kTokens);
    return sums;
  }

  std::shared_ptr<TrainingBackend> backend_ = cpu::make_training_backend({2}, DType::kI8);
  const Tensor weight_ = random_tensor({20, kInputs}, 5);
  const Tensor zeros_ = Tensor::zeros(DType::kF32, weight_.shape());
};

TEST_F(Correcting, FindsTheMatrixThatMadeTheErrors) {
  const ErrorMoments sums =
      moments([&](Tensor& inputs) { return times_transposed(inputs, weight_); });
  EXPECT_TRUE(Near(sums.corrected(zeros_), weight_, 0, 0.15));
}

// Plain least squares would move each weight by about 1 / sqrt(tokens), which is 0.011.
TEST_F(Correcting, DoesNotFitNoise) {
  uint64_t seed = 10;
  const ErrorMoments sums =
      moments([&](Tensor&) { return random_tensor({kTokens, weight_.rows()}, ++seed); });
  EXPECT_TRUE(Near(sums.corrected(zeros_), zeros_, 0.004));
}

TEST_F(Correcting, AHugeTokenDoesNotEraseItsNeighbours) {
  Tensor inputs = random_tensor({128, 8}, 1);
  inputs.row(0)[0] = 1e4f;
  const Tensor columns = inputs.transposed();
  const Tensor expected = times_transposed(columns, columns);
  ErrorMoments sums(8, 0, *backend_);
  sums.add(inputs, {}, std::vector(128, 1.0f), 0);
  sums.finish(*alone(), 128);
  for (int64_t i = 1; i < 8; ++i) EXPECT_NEAR(sums.moment().row(0)[i], expected.row(0)[i], 1.5);
}

TEST_F(Correcting, RefusesWhatIsNotFinite) {
  EXPECT_THAT([&] { moments([&](Tensor&) { return nan_tensor({kTokens, weight_.rows()}); }); },
              FailsWith(ErrorCode::kNumeric, "NaN"));
}

}  // namespace
}  // namespace ingot::qat
