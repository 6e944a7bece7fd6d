#include "core/quant/grids.h"
#include "core/rotary.h"
#include "runtime/cuda/testing.h"

namespace ingot::cuda {
namespace {

using namespace ingot::testing;

using CudaGradients = CudaTest;

TEST_F(CudaGradients, Linear) {
  const Tensor weight = random_tensor({21, 70}, 1);
  for (const LinearWeights& layer :
       {LinearWeights{weight},
        {reference_->pack(weight, grids::kQ4), {}, grids::kAsymmetricInt8},
        {reference_->pack(weight, grids::kQ5K), {}, grids::kBlockInt8}}) {
    expect_agreement(
        [&](TrainingBackend& backend) {
          Outputs y = {nan_tensor({13, 70}), nan_tensor({21, 70})};
          backend.linear_gradient(layer.weight,
                                  backend.product_factor(random_tensor({13, 70}, 2), layer.inputs),
                                  random_tensor({13, 21}, 3, 1e-9), y[0], y[1]);
          return y;
        },
        kBf16Tolerance);
  }
}

TEST_F(CudaGradients, MergedAdaptersHaveTheHostsBits) {
  const auto merged = [](TrainingBackend& backend) {
    Tensor result = nan_tensor({5, 300});
    backend.merge_adapters(random_tensor({5, 300}, 1).to(DType::kBf16), random_tensor({5, 7}, 2),
                           random_tensor({7, 300}, 3), result);
    return result;
  };
  EXPECT_TRUE(Identical(merged(*cuda_), merged(*reference_)));
}

TEST_F(CudaGradients, Matmul) {
  const Tensor a = random_tensor({37, 50}, 1);
  const Tensor b = random_tensor({50, 21}, 2);
  expect_agreement(
      [&](TrainingBackend& backend) {
        Outputs y = {nan_tensor({37, 21}), nan_tensor({21, 37}), nan_tensor({50, 50})};
        backend.matmul({a}, {b}, y[0]);
        backend.matmul({b, true}, {a, true}, y[1]);
        backend.matmul({a, true}, {a}, y[2]);
        backend.add_matmul({b}, {b, true}, y[2]);
        return y;
      },
      kF32Tolerance);
}

TEST_F(CudaGradients, NormsAndActivations) {
  for (const Shape& shape : {Shape{1, 5}, Shape{261, 35}, Shape{2, 300}}) {
    const Tensor x = random_tensor(shape, 1, 3);
    const Tensor dy = random_tensor(shape, 2);
    for (const bool plain : {true, false}) {
      expect_agreement(
          [&](TrainingBackend& backend) {
            Outputs y = {nan_tensor(shape), nan_tensor({shape[1]}), nan_tensor(shape),
                         plain ? Tensor() : nan_tensor(shape)};
            backend.norm_gradient(
                {plain ? NormKind::kRms : NormKind::kLayer, 1e-5f, random_tensor({shape[1]}, 3)}, x,
                dy, y[0], y[1]);
            backend.activation_gradient(plain ? Activation::kGeluTanh : Activation::kSilu, x,
                                        plain ? Tensor() : random_tensor(shape, 4), dy, y[2], y[3]);
            y.resize(plain ? 3 : 4);
            Tensor none;
            backend.activation_gradient(Activation::kGelu, x, {}, dy,
                                        y.emplace_back(nan_tensor(shape)), none);
            return y;
          },
          kF32Tolerance);
    }
  }
}

TEST_F(CudaGradients, SmallOperationsHaveTheHostsBits) {
  const Tensor x = random_tensor({5, 1030}, 1);
  expect_agreement(
      [&](TrainingBackend& backend) {
        Outputs y = {random_tensor({4, 1030}, 2), x.clone(), x.clone(), nan_tensor(x.shape()),
                     x.clone()};
        backend.add_to_rows(x, {{3, 0, 3, 2, 3}}, y[0]);
        backend.rotate_back(rotary_rotations({{0, 1, 2, 70, 900}}, 6, 1e4), 10, y[1]);
        backend.forward().scale(0.3f, y[2]);
        backend.subtract(x, y[1], y[3]);
        backend.subtract(y[4], random_tensor({1030}, 3), y[4]);
        backend.scale_columns(random_tensor({1030}, 4), y.emplace_back(x.clone()));
        backend.scale_rows({{0.3f, -2, 0, 1, 7}}, x, y.emplace_back(nan_tensor(x.shape())));
        return y;
      },
      0);
}

TEST_F(CudaGradients, Sums) {
  const Tensor x = random_tensor({300, 21}, 1);
  expect_agreement(
      [&](TrainingBackend& backend) {
        const std::vector<double> squares =
            backend.sums_of_squares({{x, Tensor(), x.slice_rows(1, 250)}});
        Outputs y = {nan_tensor({21}),
                     tensor_of(std::vector<float>(squares.begin(), squares.end()), {3})};
        backend.sum_columns(x, y[0]);
        for (const Tensor& matrix : {x, x.to(DType::kBf16)}) {
          const Margins margins = backend.squares_by_margin(matrix);
          y.insert(y.end(), {margins.rows, margins.columns});
        }
        return y;
      },
      kF32Tolerance);
}

TEST_F(CudaGradients, Losses) {
  for (const int64_t classes : {3, 50257}) {
    const Tensor logits = random_tensor({3, classes}, 1, 4);
    expect_agreement(
        [&](TrainingBackend& backend) {
          Outputs y = {nan_tensor({3}), nan_tensor(logits.shape()), nan_tensor({3}),
                       nan_tensor(logits.shape()), nan_tensor({3})};
          backend.cross_entropy(logits, {{2, kIgnoredTarget, 0}}, {y[0].values(), &y[1], 0.5});
          backend.kl_divergence(logits, random_tensor(logits.shape(), 2, 4),
                                {y[2].values(), &y[3], 0.5});
          backend.cross_entropy(logits, {{1, 1, 1}}, {y[4].values()});
          return y;
        },
        kF32Tolerance);
  }
}

TEST_F(CudaGradients, ALossKeepsANaN) {
  Tensor logits = random_tensor({1, 40}, 1);
  logits.data()[21] = NAN;
  float loss = 0;
  cuda_->cross_entropy(logits, {{0}}, {{&loss, 1}});
  EXPECT_TRUE(std::isnan(loss));
}

TEST_F(CudaGradients, AdamWHasTheHostsBits) {
  expect_agreement(
      [&](TrainingBackend& backend) {
        Outputs y = {Tensor::zeros(DType::kF32, {5, 207}), Tensor::zeros(DType::kF32, {5, 207}),
                     random_tensor({5, 207}, 1)};
        for (const uint64_t step : {2, 3})
          backend.adamw({0.9f, 0.95f, 1e-8f, 0.7f, 0.01f, 3, 0.999f}, random_tensor({5, 207}, step),
                        y[0], y[1], y[2],
                        step == 2 ? GroupRates() : GroupRates{random_tensor({5, 7}, 4), 32});
        return y;
      },
      0);
}

TEST_F(CudaGradients, CalibrationCountsWhatTheHostCounts) {
  constexpr int64_t kChannels = 70;
  for (const int64_t histograms : {int64_t{1}, kChannels}) {
    const auto count = [&](TrainingBackend& backend) {
      std::tuple totals = {std::vector<float>(kChannels), std::vector<double>(kChannels),
                           std::vector<int64_t>(histograms * MagnitudeBins::kCount)};
      const auto counts = std::make_from_tuple<MagnitudeCounts>(totals);
      Tensor values = random_tensor({33, kChannels}, 1, 5);
      EXPECT_TRUE(backend.count_magnitudes(values, counts));
      values.row(20)[66] = NAN;
      EXPECT_FALSE(backend.count_magnitudes(values, counts));
      return totals;
    };
    EXPECT_TRUE(count(*cuda_) == count(*reference_));
  }
}

}  // namespace
}  // namespace ingot::cuda
