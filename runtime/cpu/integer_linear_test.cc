#include "runtime/cpu/integer_linear.h"
#include "core/quant/grids.h"
#include "core/reference_backend.h"
#include "core/tensor_testing.h"
#include "core/testing.h"
#include "runtime/cpu/backend.h"

namespace ingot::cpu {

void multiply_avx512_vnni_emulated(const IntegerProduct& product);
void multiply_bands_avx512_vnni_emulated(const IntegerProduct& product);

namespace {

using namespace ingot::testing;

using Multiply = std::function<void(const Tensor& input, std::span<const Projection>)>;

class IntegerLinear : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
#ifdef __x86_64__
    if (GetParam() == "avx512_vnni_emulated") {
      kernels_ = {block_rounding(Isa::kPortable), multiply_avx512_vnni_emulated,
                  multiply_bands_avx512_vnni_emulated, kAvx512Band};
      multiply_ = [this](const Tensor& input, auto projections) {
        integer_linear(kernels_, threads_, input, projections);
      };
      return;
    }
#endif
    const Isa isa = isa_named(GetParam());
    if (std::ranges::count(supported_isas(), isa) == 0) {
      GTEST_SKIP() << "this processor lacks " << GetParam();
    }
    kernels_ = integer_kernels(isa);
    multiply_ = [backend = make_backend({3, isa})](const Tensor& input, auto projections) {
      backend->linear(input, projections);
    };
  }

  Tensor product(const Tensor& input, const LinearWeights& layer) {
    Tensor output = nan_tensor({input.rows(), layer.weight.rows()});
    multiply_(input, {{{&layer, &output}}});
    return output;
  }

  static Tensor reference(const Tensor& input, const LinearWeights& layer) {
    Tensor output = nan_tensor({input.rows(), layer.weight.rows()});
    ReferenceBackend().linear(input, {{{&layer, &output}}});
    return output;
  }

  LinearWeights random_layer(const LayerScheme& grids, int64_t outputs, int64_t inputs) {
    return {
        PackedMatrix::quantize(random_tensor({outputs, inputs}, outputs), grids.weights, threads_),
        random_tensor({outputs}, 2), grids.inputs};
  }

  ThreadPool threads_{3};
  IntegerKernels kernels_ = {};
  Multiply multiply_;
};

TEST_P(IntegerLinear, HasTheReferencesBitsAtAwkwardShapes) {
  const Scheme w4a8 = Scheme::preset("w4a8");
  const QuantSpec per_row = {.group_size = kPerRow};
  const std::vector<LayerScheme> schemes = {w4a8.linear,
                                            w4a8.head,
                                            Scheme::preset("w4a8", 128).linear,
                                            Scheme::preset("8da4w").linear,
                                            Scheme::preset("8da4w", 64).linear,
                                            Scheme::preset("8da4w", 256).linear,
                                            {per_row, per_row},
                                            Scheme::preset("mxfp4").linear,
                                            {grids::kMxfp4, grids::kAsymmetricInt8},
                                            {grids::symmetric(NumberFormat::kInt8, kPerRow),
                                             grids::per_tensor(NumberFormat::kInt8).fitted_to(2)},
                                            {per_row, QuantSpec{.group_size = 64}},
                                            {w4a8.linear.weights, QuantSpec{.group_size = 64}},
                                            {grids::symmetric(NumberFormat::kInt4, 512), per_row},
                                            {grids::symmetric(NumberFormat::kInt4, 1024), per_row}};
  const std::vector<Shape> shapes = {{1, 1, 1},     {1, 48, 576},   {2, 17, 33},   {3, 16, 32},
                                     {11, 33, 100}, {7, 113, 290},  {101, 35, 40}, {17, 130, 192},
                                     {8, 64, 96},   {15, 40, 2112}, {300, 33, 64}, {4, 32, 1120},
                                     {5, 16, 64},   {6, 16, 64}};
  for (const LayerScheme& grids : schemes) {
    for (const Shape& shape : shapes) {
      const LinearWeights layer = random_layer(grids, shape[1], shape[2]);
      const Tensor input = random_tensor({shape[0], shape[2]}, 3);
      ASSERT_TRUE(Identical(product(input, layer), reference(input, layer)))
          << "scheme " << &grids - schemes.data() << " " << to_string(shape);
    }
  }
}

// Whichever of the two this processor prefers.
TEST_P(IntegerLinear, OneStreamAndTwoGiveTheReferencesBits) {
  if (kernels_.multiply_bands == nullptr) GTEST_SKIP() << "only x86's kernels take two streams";
  using namespace grids;
  const Tensor input = random_tensor({1, 96}, 3);
  const Scheme w4a8 = Scheme::preset("w4a8");
  std::vector<LayerScheme> schemes = {w4a8.linear, w4a8.head, Scheme::preset("8da4w").linear};
  for (const QuantSpec& weights :
       {byte_scaled(kNl2), byte_scaled(kNl3), byte_scaled(kNl4), byte_scaled(kInt6),
        byte_scaled(kInt8), kQ5, kIq4Nl, kMxfp4, kQ4Min})
    schemes.push_back({weights, kBlockInt8});
  for (const LayerScheme& grids : schemes) {
    // The last has an odd number of tiles.
    for (const int64_t rows : {96, 80}) {
      const LinearWeights first = random_layer(grids, 800, 96);
      const LinearWeights second = random_layer(grids, rows, 96);
      for (const int64_t streams : {1, 2}) {
        kernels_.streams = streams;
        Tensor outputs[] = {nan_tensor({1, 800}), nan_tensor({1, rows})};
        integer_linear(kernels_, threads_, input,
                       {{{&first, &outputs[0]}, {&second, &outputs[1]}}});
        ASSERT_TRUE(Identical(outputs[0], reference(input, first))) << &grids - schemes.data();
        ASSERT_TRUE(Identical(outputs[1], reference(input, second))) << &grids - schemes.data();

        Tensor total = Tensor::zeros(DType::kF32, {1, 800});
        integer_linear(kernels_, threads_, input, {{{&first, &outputs[0]}}}, {.total = &total});
        ASSERT_TRUE(Identical(total, reference(input, first))) << &grids - schemes.data();
      }
    }
  }
}

TEST_P(IntegerLinear, HasTheReferencesBitsWithEveryFormatAndKindOfScale) {
  using namespace grids;
  const QuantSpec per_row = {.group_size = kPerRow};
  const QuantSpec wide_affine = {kInt8, 64, kAffine};
  std::vector<LayerScheme> schemes = {{byte_scaled(kNl3, 64), per_row},
                                      {kQ6K, per_row},
                                      {symmetric(kInt5, kPerRow), per_row},
                                      {wide_affine, QuantSpec{.group_size = 128}}};
  for (const QuantSpec& weights :
       {byte_scaled(kNl2), byte_scaled(kNl3), byte_scaled(kNl4), byte_scaled(kInt5),
        byte_scaled(kInt6, 128), byte_scaled(kInt8), kQ4Min, kQ5, kQ5Min, kIq4Nl, kIq4Xs, kQ2K,
        kQ3K, kQ4K, kQ5K, kQ6K, wide_affine})
    schemes.push_back({weights, kBlockInt8});
  const std::vector<Shape> shapes = {
      {1, 48, 576}, {2, 17, 32}, {3, 16, 96}, {8, 35, 100}, {4, 17, 1120}};
  for (const LayerScheme& grids : schemes) {
    for (const Shape& shape : shapes) {
      if (grids.weights.group_size == 16 && shape[2] % kBlockColumns != 0) continue;
      const LinearWeights layer = random_layer(grids, shape[1], shape[2]);
      const Tensor input = random_tensor({shape[0], shape[2]}, 3);
      ASSERT_TRUE(Identical(product(input, layer), reference(input, layer)))
          << to_string(grids.weights) << " " << to_string(shape);
    }
  }
}

TEST_P(IntegerLinear, NoFormatsLargestLevelSaturates) {
  for (const NumberFormat format : kNumberFormats) {
    const FormatFacts facts = facts_of(format);
    if (facts.integer_factor != 1) continue;
    const auto code =
        static_cast<int8_t>(facts.is_integer ? highest_code(format) : (1 << facts.bits) - 1);
    const LinearWeights layer = {pack_codes(grids::signed_blocks(format),
                                            tensor_of(std::vector<int8_t>(64, code), {1, 64}), 1),
                                 {},
                                 grids::per_tensor(NumberFormat::kInt8).fitted_to(127)};
    for (const int64_t rows : {1, 5}) {
      EXPECT_THAT(
          product(tensor_of(std::vector<float>(rows * 64, -128), {rows, 64}), layer).values(),
          ::testing::Each(64 * -128 * facts.largest))
          << facts.name;
    }
  }
}

TEST_P(IntegerLinear, RoundsAwkwardInputsAsTheQuantizerDoes) {
  const LinearWeights layer = random_layer(Scheme::preset("w4a8").linear, 16, 64);
  Tensor input = random_tensor({5, 64}, 3);
  for (int i = 0; i < 64; ++i) {
    input.row(0)[i] = i % 32 == 0 ? 127 : static_cast<float>(i) - 31.5f;  // Ties.
    input.row(1)[i] = i < 32 ? 0.0f : -0.0f;
    input.row(2)[i] *= 1e-39f;
    input.row(3)[i] *= 1e30f;
  }
  EXPECT_TRUE(Identical(product(input, layer), reference(input, layer)));
  for (const float bad : {NAN, INFINITY}) {
    input.row(4)[40] = bad;
    EXPECT_FALSE(std::isfinite(product(input, layer).row(4)[0]));
  }
}

// With scales of 1, the output is the integer sum itself.
TEST_P(IntegerLinear, ExtremeCodesDoNotSaturate) {
  const QuantSpec inputs = grids::kAsymmetricInt8;
  for (const NumberFormat format : {NumberFormat::kInt4, NumberFormat::kInt8}) {
    for (const int weight : {lowest_code(format), highest_code(format), 1}) {
      for (const int input : {255, -255}) {  // These become the codes 127 and -128.
        const Tensor codes =
            tensor_of(std::vector<int8_t>(64, static_cast<int8_t>(weight)), {1, 64});
        const LinearWeights layer = {pack_codes({format, kPerRow}, codes, 1), {}, inputs};
        for (const int64_t rows : {1, 40}) {
          EXPECT_THAT(
              product(tensor_of(std::vector<float>(rows * 64, input), {rows, 64}), layer).values(),
              ::testing::Each(64 * input * weight));
        }
      }
    }
  }
}

TEST_P(IntegerLinear, TheLargestE2m1DoesNotSaturate) {
  const LinearWeights layer = {
      pack_codes(grids::kMxfp4, tensor_of(std::vector<int8_t>(64, 7), {1, 64}), 1),
      {},
      grids::kBlockInt8};
  EXPECT_EQ(product(tensor_of(std::vector<float>(64, -127), {1, 64}), layer).data()[0],
            64 * 6 * -127);
}

#ifdef __x86_64__
// Weights of 7 bits cannot saturate, so this checks the layout and the scaling without VNNI too.
TEST(OneDnnIntegerLinear, HasTheReferencesBits) {
  ThreadPool threads(2);
  Tensor codes = Tensor::empty(DType::kI8, {50, 100});
  Random random(1);
  for (int8_t& code : codes.values<int8_t>()) code = static_cast<int8_t>(random.below(127) - 63);
  const Tensor input = random_tensor({19, 100}, 2);
  for (const QuantSpec& inputs : {grids::kTorchaoInt8, grids::kAsymmetricInt8}) {
    const LinearWeights layer = {pack_codes(grids::kTorchaoInt8, codes, 0.3f),
                                 random_tensor({50}, 3), inputs};
    Tensor actual = nan_tensor({19, 50});
    Tensor expected = nan_tensor({19, 50});
    integer_linear_by_onednn(threads, input, {{{&layer, &actual}}});
    ReferenceBackend().linear(input, {{{&layer, &expected}}});
    EXPECT_TRUE(Identical(actual, expected));
  }
}
#endif

TEST_P(IntegerLinear, LayersThatShareAnInputGetTheirOwnResults) {
  const LayerScheme grids = Scheme::preset("w4a8").linear;
  const LinearWeights wide = random_layer(grids, 200, 64);
  const LinearWeights narrow = random_layer({grids::kQ2K, grids.inputs}, 7, 64);
  const Tensor input = random_tensor({5, 64}, 3);
  Tensor first = nan_tensor({5, 200});
  Tensor second = nan_tensor({5, 7});
  Tensor third = nan_tensor({5, 200});
  multiply_(input, {{{&wide, &first}, {&narrow, &second}, {&wide, &third}}});
  EXPECT_TRUE(Identical(third, first));
  EXPECT_TRUE(Identical(first, reference(input, wide)));
  EXPECT_TRUE(Identical(second, reference(input, narrow)));
}

#ifdef __x86_64__
INSTANTIATE_TEST_SUITE_P(Kernels, IntegerLinear,
                         ::testing::Values("portable", "avx2", "avx_vnni", "avx512", "avx512_vnni",
                                           "amx", "avx512_vnni_emulated"),
                         [](const auto& info) { return info.param; });
#else
INSTANTIATE_TEST_SUITE_P(Kernels, IntegerLinear,
                         ::testing::Values("portable", "neon", "neon_dot", "neon_i8mm"),
                         [](const auto& info) { return info.param; });
#endif

}  // namespace
}  // namespace ingot::cpu
