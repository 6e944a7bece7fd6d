#include "core/autograd/fixed_grids.h"
#include "core/quant/grids.h"
#include "core/recurrence_testing.h"
#include "core/rotary.h"
#include "core/sampling.h"
#include "runtime/cuda/testing.h"

namespace ingot::cuda {
namespace {

using namespace ingot::testing;

using CudaRows = CudaTest;

TEST_F(CudaRows, RecurrencesAgreeAndHaveTheSameBitsInAnyChunks) {
  expect_agreement([](TrainingBackend& backend) { return recurrent_results(backend.forward(), 7); },
                   kF32Tolerance);
  const Outputs whole = recurrent_results(*forward_, 7);
  const Outputs chunked = recurrent_results(*forward_, 3);
  for (size_t i = 0; i < whole.size(); ++i) EXPECT_TRUE(Identical(chunked[i], whole[i])) << i;
}

// Random values, and rows of what rounding gets wrong most easily: zeros, ties and opposite
// extremes.
Tensor awkward_rows(int64_t columns) {
  Tensor values = random_tensor({19, columns}, 1);
  for (int64_t i = 0; i < columns; ++i) {
    values.row(1)[i] = 0;
    values.row(2)[i] = static_cast<float>(i * 7 % 33 - 16) / 2;
    values.row(3)[i] = i % 9 == 4 ? -3 : i % 9 == 7 ? 3 : 0.1f;
    values.row(4)[i] = 1 + std::abs(values.row(4)[i]);
    values.row(5)[i] = -1e-6f * values.row(4)[i];
    values.row(6)[i] = i % 4 == 0 ? -0.0f : static_cast<float>(i % 4 - 1);
  }
  return values;
}

std::vector<Tensor> parts_of(const PackedMatrix& packed) {
  std::vector<Tensor> parts;
  for (const auto& [name, part] : PackedMatrix::kParts) {
    if (packed.parts().*part) parts.push_back(packed.parts().*part);
  }
  return parts;
}

std::vector<QuantSpec> grids_of_presets_and_version_2() {
  std::vector<QuantSpec> specs = version_2_grids();
  for (const std::string_view preset : Scheme::preset_names())
    specs.push_back(Scheme::preset(preset).linear.weights);
  return specs;
}

TEST_F(CudaRows, PackingAndReadingGiveTheHostsBits) {
  std::vector<QuantSpec> specs = {grids::kQ8, grids::kQuantoInt4,
                                  grids::symmetric(NumberFormat::kE4m3, kPerRow), grids::kQ4,
                                  grids::kQ4};
  specs[3].group_size = 512;
  specs[4].group_size = kPerRow;
  specs.push_back(grids::symmetric(NumberFormat::kInt8, 32, 5));
  std::ranges::copy(grids_of_presets_and_version_2(), std::back_inserter(specs));
  for (const QuantSpec& spec : specs) {
    for (const int64_t width : {1, 45, 700}) {
      const int64_t columns = width_for(spec, width);
      SCOPED_TRACE(format("{} {}", to_string(spec), columns));
      expect_agreement(
          [&](TrainingBackend& backend) {
            const PackedMatrix packed = backend.pack(awkward_rows(columns), spec);
            Outputs parts = parts_of(packed);
            parts.push_back(nan_tensor({9, columns}));
            backend.forward().embed(packed, {{18, 0, 1, 2, 3, 4, 5, 5, 16}}, parts.back());
            return parts;
          },
          0);
    }
  }
}

TEST_F(CudaRows, TrainingOnFixedGrids) {
  for (const QuantSpec& spec : grids_of_presets_and_version_2()) {
    SCOPED_TRACE(to_string(spec));
    const int64_t columns = width_for(spec, 300);
    const PackedMatrix start = reference_->pack(awkward_rows(columns), spec);
    const Tensor values = random_tensor({19, columns}, 2);
    const Tensor factors =
        has_free_scales(spec) ? random_tensor({19, spec.supers(columns)}, 3) : Tensor();
    expect_agreement(
        [&](TrainingBackend& backend) { return parts_of(backend.repack(start, values, factors)); },
        0);
    if (!factors) continue;
    expect_agreement(
        [&](TrainingBackend& backend) {
          Tensor gradient = nan_tensor(factors.shape());
          backend.factor_gradient(backend.repack(start, values, factors), factors,
                                  random_tensor({19, columns}, 5), gradient);
          return Outputs{gradient};
        },
        kF32Tolerance);
  }
}

TEST_F(CudaRows, ARowWithoutASumKeepsWhatIsNotFiniteInItsScale) {
  for (const QuantSpec& spec : {grids::kQ5, grids::kQ4K, grids::byte_scaled(NumberFormat::kNl3)}) {
    Tensor values = random_tensor({3, 600}, 1);
    const PackedMatrix start = reference_->pack(values, spec);
    values.row(0)[590] = NAN;
    values.row(2)[40] = INFINITY;
    const Weight packed = Weight(cuda_->repack(start, values, {})).on(nullptr);
    packed.read_rows(0, 3, values.data());
    for (const int64_t row : {0, 1, 2})
      EXPECT_EQ(std::isnan(values.row(row)[0]), row != 1) << to_string(spec) << " " << row;
  }
}

TEST_F(CudaRows, ActivationsAreRoundedToTheHostsBits) {
  for (const QuantSpec& spec :
       {grids::kBlockInt8, grids::kAsymmetricInt8, grids::kTorchaoInt8, grids::kMxfp4,
        grids::kNvfp4.fitted_to(3), grids::per_tensor(NumberFormat::kE4m3).fitted_to(2),
        grids::per_tensor(NumberFormat::kInt8).fitted_to(2)}) {
    for (const int64_t columns : {3, 290, 8300}) {
      SCOPED_TRACE(format("{} {}", to_string(spec), columns));
      expect_agreement(
          [&](TrainingBackend& backend) {
            Tensor values = awkward_rows(columns).slice_rows(0, 6);
            backend.fake_quantize(spec, values, values);
            return Outputs{values};
          },
          0);
    }
  }
}

TEST_F(CudaRows, AGridThatTheKernelsLackIsRefused) {
  Tensor values = random_tensor({1, 48}, 1);
  EXPECT_THAT([&] { cuda_->fake_quantize({.group_size = 24}, values, values); },
              FailsWith(ErrorCode::kUnsupported, "int8/24"));
  EXPECT_THAT([&] { cuda_->fake_quantize(grids::kQ5, values, values); },
              FailsWith(ErrorCode::kUnsupported, "int5/32"));
}

TEST_F(CudaRows, FloatTablesAndConversions) {
  for (const DType type : {DType::kF32, DType::kBf16, DType::kF16}) {
    expect_agreement(
        [&](TrainingBackend& backend) {
          const Tensor table = random_tensor({5, 301}, 1).on(backend.forward().device()).to(type);
          Outputs y = {table, table.to(DType::kF32), nan_tensor({2, 301})};
          backend.forward().embed(table, {{4, 1}}, y.back());
          return y;
        },
        0);
  }
}

TEST_F(CudaRows, NormActivateRotateAndAdd) {
  for (const int64_t head_size : {2, 22, 1500}) {
    const Shape shape = {3, 3 * head_size};
    const Tensor x = random_tensor(shape, 1, 3);
    const Tensor gain = random_tensor({shape[1]}, 2);
    expect_agreement(
        [&](TrainingBackend& backend) {
          Outputs y = {nan_tensor(shape),
                       nan_tensor(shape),
                       nan_tensor(shape),
                       x.clone(),
                       random_tensor(shape, 3, 200),
                       nan_tensor(shape)};
          backend.forward().norm({NormKind::kRms, 1e-5f, gain}, x, y[0]);
          backend.forward().norm({NormKind::kLayer, 1e-5f, gain, gain}, x, y[1]);
          backend.forward().add(x, y[0], y[2]);
          backend.forward().rotate(rotary_rotations({{0, 70, 900}}, head_size, 1e4), head_size,
                                   y[3]);
          backend.forward().activate(Activation::kSilu, y[4], x, y[4]);
          backend.forward().activate(Activation::kGeluTanh, x, {}, y[5]);
          backend.forward().activate(Activation::kGelu, x, {}, y.emplace_back(nan_tensor(shape)));
          backend.forward().soft_cap(3, y.emplace_back(random_tensor(shape, 4, 5)));
          return y;
        },
        kF32Tolerance);
  }
}

class CudaSampling : public CudaTest {
 protected:
  static int32_t choose(Backend& backend, const Tensor& logits, const Sampling& sampling,
                        double draw) {
    int32_t token = -2;
    backend.choose_tokens(logits, sampling, {{draw}}, {&token, 1});
    return token;
  }
};

// With a cut, the host too draws from the likeliest token down.
TEST_F(CudaSampling, DrawsTheHostsToken) {
  const int64_t vocabulary = takes_large_shapes() ? 128256 : 5003;
  const Tensor logits = random_tensor({1, vocabulary}, 1, 3);
  for (const Sampling& sampling : {Sampling{},
                                   {1, 40},
                                   {0.7f, 0, 0.9f},
                                   {1.5f, 300, 0.5f},
                                   {1, 1},
                                   {1, 0, 1e-9f},
                                   {1e-30f},
                                   {2, 1000},
                                   {2, 1100}}) {
    for (const double draw : {0.0, 0.31, 0.62, 0.97}) {
      EXPECT_EQ(choose(*forward_, logits, sampling, draw),
                choose(reference_->forward(), logits, sampling, draw))
          << sampling.temperature << " " << sampling.top_k << " " << sampling.top_p << " " << draw;
    }
  }
}

TEST_F(CudaSampling, EachTokenHasItsShareOfTheDraws) {
  const Tensor logits =
      tensor_of<float>({0, std::log(4.0f), std::log(2.0f), std::log(3.0f), -INFINITY}, {1, 5});
  for (const auto [draw, token] : {std::pair{0.39, 1},
                                   {0.41, 3},
                                   {0.69, 3},
                                   {0.71, 2},
                                   {0.89, 2},
                                   {0.91, 0},
                                   {1 - 0x1p-53, 0}}) {
    EXPECT_EQ(choose(*forward_, logits, {.temperature = 1}, draw), token) << draw;
  }
}

TEST_F(CudaSampling, TiesGoToTheFirstToken) {
  Tensor logits = Tensor::zeros(DType::kF32, {1, 9000});
  logits.data()[0] = -1;
  EXPECT_EQ(choose(*forward_, logits, {}, 0.5), 1);
  EXPECT_EQ(choose(*forward_, logits, {1, 10}, 0.99), 10);
}

// A vocabulary's common tokens lie together, and so among those of a few threads.
TEST_F(CudaSampling, TheLikeliestTokensMayAllBeNeighbours) {
  Tensor logits = random_tensor({1, 9000}, 1);
  for (int i = 0; i < 40; ++i) logits.data()[i] = 9 - static_cast<float>(i) / 100;
  EXPECT_EQ(choose(*forward_, logits, {1, 40}, 0.999), 39);
}

TEST_F(CudaSampling, RefusesWhatIsNotANumber) {
  for (const float bad : {NAN, INFINITY}) {
    EXPECT_THAT([&] { choose(*forward_, tensor_of<float>({1, bad, 2, 3}, {1, 4}), {}, 0); },
                FailsWith(ErrorCode::kNumeric, "not finite"));
  }
}

}  // namespace
}  // namespace ingot::cuda
