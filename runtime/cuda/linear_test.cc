#include "core/quant/grids.h"
#include "runtime/cuda/testing.h"

namespace ingot::cuda {
namespace {

using namespace ingot::testing;

class CudaLinear : public CudaTest {
 protected:
  // `shape` is tokens, outputs and inputs.
  LinearWeights layer_of(const LayerScheme& grids, const Shape& shape, uint64_t seed = 1) {
    LinearWeights layer = {PackedMatrix::quantize(random_tensor({shape[1], shape[2]}, seed),
                                                  grids.weights, forward_->threads()),
                           random_tensor({shape[1]}, seed + 1), grids.inputs};
    if (layer.inputs && layer.inputs->is_calibrated()) layer.inputs = layer.inputs->fitted_to(3);
    return layer;
  }

  static Tensor apply(Backend& backend, const LinearWeights& layer, const Tensor& input) {
    Tensor output = nan_tensor({input.rows(), layer.weight.rows()});
    backend.linear(input, {{{&layer, &output}}});
    return output;
  }

  void check(const LinearWeights& layer, const Tensor& input) {
    expect_agreement(
        [&](TrainingBackend& backend) { return Outputs{apply(backend.forward(), layer, input)}; },
        multiplies_integers(layer.weight.packed()->spec(), layer.inputs) ? 0 : kF16Tolerance);
  }

  void check(const LayerScheme& grids, const Shape& shape) {
    SCOPED_TRACE(format("{} {}", to_string(grids.weights), to_string(shape)));
    LinearWeights layer = layer_of(grids, shape);
    if (shape[0] % 2 == 0) layer.input_scales = random_tensor({shape[2]}, 4);
    check(layer, random_tensor({shape[0], shape[2]}, 3));
  }
};

// Between them, the shapes reach each shape of warp, and a ring that wraps around.
TEST_F(CudaLinear, EveryPresetAtAwkwardShapes) {
  for (const std::string_view preset : Scheme::preset_names()) {
    for (const Shape& shape : {Shape{1, 1, 1}, Shape{1, 130, 576}, Shape{2, 17, 45},
                               Shape{20, 70, 290}, Shape{131, 33, 170}}) {
      check(Scheme::preset(preset).linear, shape);
    }
  }
  for (const char* preset : {"w4a8", "int8dq", "int4wo", "fp4"})
    check(Scheme::preset(preset).linear, {17, 50, 3100});
}

// A block takes several bands in turn; several warps share a tile; the row is too long for each
// block to round.
TEST_F(CudaLinear, OneTokenAtLargerShapes) {
  for (const LayerScheme& grids :
       {Scheme::preset("w4a8").linear, Scheme::preset("8da4w").linear,
        Scheme::preset("int4wo").linear, LayerScheme{grids::kIq4Xs, grids::kBlockInt8}}) {
    for (const Shape& shape : {Shape{1, 550, 1100}, Shape{1, 50, 6200}, Shape{1, 3, 16500}})
      check(grids, shape);
  }
}

TEST_F(CudaLinear, TheRingWrapsAroundWithoutBulkCopies) {
  for (const char* preset : {"w4a8", "int4wo"}) {
    const LinearWeights layer = layer_of(Scheme::preset(preset).linear, {0, 50, 6200});
    for (const int64_t tokens : {1, 17}) {
      const Tensor input = random_tensor({tokens, 6200}, 3);
      EXPECT_TRUE(Identical(apply(*backend_with("no_bulk_copies"), layer, input),
                            apply(*forward_, layer, input)))
          << preset << " " << tokens;
    }
  }
}

TEST_F(CudaLinear, EveryPairOfIntegerGroups) {
  for (const NumberFormat format : {NumberFormat::kInt4, NumberFormat::kInt8}) {
    for (const int group : {32, 64, 128, 512, kPerRow}) {
      for (const QuantSpec& inputs : {grids::kBlockInt8, grids::kAsymmetricInt8,
                                      grids::symmetric(NumberFormat::kInt8, 512)}) {
        QuantSpec weights = grids::symmetric(format, group);
        weights.scale_type = inputs.has_zero_point() ? DType::kF32 : DType::kF16;
        check({weights, inputs}, {group == 64 ? 1 : 3, 19, 700});
      }
    }
  }
  check(Scheme::preset("w4a8").head, {70, 19, 200});
}

TEST_F(CudaLinear, EveryGridOfVersion2) {
  for (const QuantSpec& weights : version_2_grids()) {
    check({weights, grids::kBlockInt8}, {1, 35, width_for(weights, 590)});
    check({weights, grids::kTorchaoInt8}, {2, 17, width_for(weights, 300)});
    check({weights}, {3, 17, width_for(weights, 300)});
  }
  check({grids::kQ5, grids::kAsymmetricInt8}, {3, 17, 100});
  check({grids::byte_scaled(NumberFormat::kInt6, 128), grids::symmetric(NumberFormat::kInt8, 64)},
        {3, 17, 300});
}

// One grid for each kernel. The shapes reach the wider shapes of warp, and a ring that wraps
// around.
TEST_F(CudaLinear, EveryKernelWithACodeTable) {
  using namespace grids;
  for (const LayerScheme& grids : {LayerScheme{byte_scaled(kNl2), kBlockInt8},
                                   {byte_scaled(kNl3), kBlockInt8},
                                   {kIq4Xs, kBlockInt8},
                                   {kQ5, kBlockInt8},
                                   {byte_scaled(kInt8), kBlockInt8},
                                   {kQ2K, kBlockInt8},
                                   {kQ4K}}) {
    for (const Shape& shape : {Shape{20, 70, 160}, Shape{131, 33, 160}}) check(grids, shape);
  }
  for (const QuantSpec& weights : {byte_scaled(kInt6), kIq4Xs, kQ5K}) {
    const LinearWeights layer = layer_of({weights, kBlockInt8}, {17, 50, 3100});
    const Tensor input = random_tensor({17, 3100}, 3);
    const Tensor expected = apply(reference_->forward(), layer, input);
    EXPECT_TRUE(Identical(apply(*forward_, layer, input), expected)) << to_string(weights);
    if (weights != kQ5K) continue;
    EXPECT_TRUE(Identical(apply(*backend_with("no_bulk_copies"), layer, input), expected));
  }
}

TEST_F(CudaLinear, FloatInputsWithAnyGroup) {
  for (const int group : {32, 64, 256}) check(Scheme::preset("int4wo", group).linear, {3, 19, 700});
  for (const QuantSpec& weights : {grids::kQ4, grids::kQ8, grids::kMxfp4, grids::kNvfp4})
    check({weights}, {9, 19, 300});
}

TEST_F(CudaLinear, TheLargestSumsAreExact) {
  constexpr int64_t kWidth = 2048;
  Tensor input = Tensor::empty(DType::kF32, {1, kWidth});
  std::ranges::fill(input.values(), -1.0f);
  for (const QuantSpec& spec :
       {grids::kQ4, grids::kQ8, grids::kTorchaoInt8, grids::symmetric(NumberFormat::kInt4, kPerRow),
        grids::kQ5, grids::symmetric(NumberFormat::kInt6, kPerRow),
        QuantSpec{NumberFormat::kInt8, kPerRow, ScaleRule::kAffine}}) {
    Tensor codes = Tensor::empty(DType::kI8, {2, kWidth});
    std::fill_n(codes.row<int8_t>(0), kWidth, lowest_code(spec.format));
    std::fill_n(codes.row<int8_t>(1), kWidth, highest_code(spec.format));
    check({pack_codes(spec, codes, 1), {}, grids::kTorchaoInt8}, input);
  }
}

TEST_F(CudaLinear, EveryCodeIsDecodedExactly) {
  std::vector specs = {grids::symmetric(NumberFormat::kE4m3, kPerRow), grids::kMxfp4};
  for (const NumberFormat format : kNumberFormats) {
    if (facts_of(format).integer_factor == 1) specs.push_back(grids::signed_blocks(format));
  }
  for (const QuantSpec& spec : specs) {
    const int count = 1 << bits_of(spec.format);
    Tensor codes = Tensor::empty(DType::kI8, {count, 1});
    for (int i = 0; i < count; ++i) {
      codes.data<int8_t>()[i] = static_cast<int8_t>(is_integer(spec.format) ? i - count / 2
                                                    : i % 128 == 127        ? 0
                                                                            : i);
    }
    const LinearWeights layer = {pack_codes(spec, codes, 1)};
    Tensor expected = nan_tensor({1, count});
    layer.weight.read_rows(0, count, expected.data());
    EXPECT_TRUE(Near(apply(*forward_, layer, tensor_of<float>({1}, {1, 1})), expected, 0))
        << to_string(spec);
  }
}

TEST_F(CudaLinear, InputsFarOutsideTheRangeOfF16) {
  LinearWeights layer = layer_of(Scheme::preset("int4wo").linear, {1, 16, 128});
  layer.bias = {};
  for (const double size : {1e-20, 1e20}) check(layer, random_tensor({2, 128}, 1, size));
}

TEST_F(CudaLinear, ANaNReachesOnlyItsOwnToken) {
  for (const char* preset : {"w4a8", "8da4w", "int8wo"}) {
    const LinearWeights layer = layer_of(Scheme::preset(preset).linear, {2, 16, 64});
    Tensor input = random_tensor({2, 64}, 1);
    input.row(0)[40] = NAN;
    const Tensor output = apply(*forward_, layer, input);
    EXPECT_TRUE(std::isnan(output.row(0)[5])) << preset;
    EXPECT_TRUE(Identical(output.slice_rows(1, 1), apply(*forward_, layer, input.slice_rows(1, 1))))
        << preset;
  }
}

TEST_F(CudaLinear, ARowHasTheSameBitsInAnyBatch) {
  const Shape shape = {70, 40, 300};
  const Tensor input = random_tensor({70, 300}, 1);
  for (const LinearWeights& layer :
       {layer_of(Scheme::preset("int4wo").linear, shape),
        layer_of(Scheme::preset("fp8").linear, shape),
        layer_of({grids::symmetric(NumberFormat::kInt3, 256)}, shape),
        LinearWeights{.weight = random_tensor({40, 300}, 2).to(DType::kBf16),
                      .fixed_order = true}}) {
    const Tensor all = apply(*forward_, layer, input);
    for (const int64_t rows : {1, 5, 30}) {
      EXPECT_TRUE(
          Identical(apply(*forward_, layer, input.slice_rows(9, rows)), all.slice_rows(9, rows)))
          << rows;
    }
  }
}

TEST_F(CudaLinear, FloatWeights) {
  for (const DType type : {DType::kF32, DType::kBf16, DType::kF16}) {
    for (const Shape& shape :
         {Shape{1, 1, 1}, Shape{3, 9, 1101}, Shape{2, 5, 2056}, Shape{13, 50, 67}}) {
      const LinearWeights layer = {random_tensor({shape[1], shape[2]}, 1).to(type),
                                   random_tensor({shape[1]}, 2)};
      // bf16 holds these inputs exactly, so a kernel that rounds them gives the same result.
      const Tensor input = random_tensor({shape[0], shape[2]}, 3).to(DType::kBf16).to(DType::kF32);
      expect_agreement(
          [&](TrainingBackend& backend) { return Outputs{apply(backend.forward(), layer, input)}; },
          kF32Tolerance);
    }
  }
}

TEST_F(CudaLinear, OutputsAreRoundedToTheirGrid) {
  const LinearWeights layer = {.weight = tensor_of<float>({1, 1.3f, 400}, {3, 1}),
                               .outputs = grids::per_tensor(NumberFormat::kInt8).fitted_to(254)};
  const Tensor output = apply(*forward_, layer, tensor_of<float>({4}, {1, 1}));
  EXPECT_THAT(output.values(), ::testing::ElementsAre(4, 6, 254));
}

TEST_F(CudaLinear, SeveralLayersInOneCall) {
  std::vector<LinearWeights> layers;
  for (const char* preset : {"w4a8", "w4a8", "w4a8", "w4a8", "8da4w", "int8dq", "int8dq"}) {
    layers.push_back(layer_of(Scheme::preset(preset).linear, {3, 11 + 20 * std::ssize(layers), 64},
                              2 * layers.size()));
  }
  layers.back().input_scales = random_tensor({64}, 5);
  // Some of these can read the rounded inputs of the one before.
  for (const QuantSpec& weights : {grids::kQ5, grids::kQ2K, grids::kQ2K, grids::kIq4Nl,
                                   grids::byte_scaled(NumberFormat::kInt8), grids::kQ8, grids::kQ8})
    layers.push_back(layer_of({weights, grids::kBlockInt8}, {3, 20, 64}, 2 * layers.size()));
  layers.back().input_scales = random_tensor({64}, 6);
  layers.push_back(layer_of({grids::kQ5, grids::kBlockInt8}, {3, 20, 64}));
  layers.push_back(layer_of({grids::kQ5, grids::kTorchaoInt8}, {3, 20, 64}));
  expect_agreement(
      [&](TrainingBackend& backend) {
        Outputs outputs(layers.size());
        std::vector<Projection> projections;
        for (size_t i = 0; i < layers.size(); ++i)
          projections.push_back(
              {&layers[i], &(outputs[i] = nan_tensor({3, layers[i].weight.rows()}))});
        backend.forward().linear(random_tensor({3, 64}, 2), projections);
        return outputs;
      },
      0);
}

// A product rounds a single token itself, with other threads than a norm's kernel has.
TEST_F(CudaLinear, FusedRunsHaveTheBitsOfTheirSteps) {
  for (const Shape& shape : {Shape{3, 77}, Shape{1, 77}, Shape{1, 4500}}) {
    const NormWeights norm = {NormKind::kLayer, 1e-5f, random_tensor({shape[1]}, 1),
                              random_tensor({shape[1]}, 2)};
    for (const char* preset : {"w4a8", "8da4w", "int4wo"}) {
      SCOPED_TRACE(format("{} {}", preset, to_string(shape)));
      const LinearWeights layer = layer_of(Scheme::preset(preset).linear, {0, 77, shape[1]});
      Tensor x = random_tensor(shape, 3);
      Tensor normalized = nan_tensor(shape);
      Tensor fused = nan_tensor({shape[0], 77});
      Tensor stepwise = nan_tensor(fused.shape());
      forward_->norm_and_linear(norm, x, normalized, {{{&layer, &fused}}});
      forward_->Backend::norm_and_linear(norm, x, normalized, {{{&layer, &stepwise}}});
      EXPECT_TRUE(Identical(fused, stepwise));

      const Tensor factor = random_tensor(shape, 4);
      Tensor input = x.clone();
      Tensor scratch = nan_tensor(fused.shape());
      forward_->activate_linear_and_add(Activation::kSilu, input, factor, layer, scratch, fused);
      forward_->activate(Activation::kSilu, x, factor, x);
      forward_->Backend::linear_and_add(x, layer, scratch, stepwise);
      EXPECT_TRUE(Identical(fused, stepwise));
    }
  }
}

TEST_F(CudaLinear, AProductMayBeAddedToItsOwnInput) {
  const LinearWeights layer = layer_of(Scheme::preset("w4a8").linear, {1, 96, 96});
  expect_agreement(
      [&](TrainingBackend& backend) {
        Tensor x = random_tensor({1, 96}, 3).on(backend.forward().device());
        Tensor scratch = nan_tensor(x.shape());
        backend.forward().linear_and_add(x, layer, scratch, x);
        return Outputs{x};
      },
      0);
}

TEST_F(CudaLinear, Nf4IsRefused) {
  const LinearWeights layer = layer_of({grids::symmetric(NumberFormat::kNf4, 32)}, {1, 16, 64});
  Tensor output = nan_tensor({1, 16});
  EXPECT_THAT([&] { forward_->linear(random_tensor({1, 64}, 1), {{{&layer, &output}}}); },
              FailsWith(ErrorCode::kUnsupported, "nf4/32 weights run only on the CPU"));
}

TEST_F(CudaLinear, TheShapesOfRealModels) {
  if (!takes_large_shapes()) GTEST_SKIP() << "needs a GPU";
  use_cpu_kernels_as_reference();
  for (const LayerScheme& grids :
       {Scheme::preset("w4a8").linear, Scheme::preset("w4a8").head, Scheme::preset("8da4w").linear,
        Scheme::preset("int8dq").linear, Scheme::preset("int4wo").linear,
        Scheme::preset("fp4").linear,
        LayerScheme{grids::byte_scaled(NumberFormat::kNl3), grids::kBlockInt8},
        LayerScheme{grids::kQ2K, grids::kBlockInt8}}) {
    for (const Shape& shape : {Shape{0, 300, 14336}, Shape{0, 20011, 576}}) {
      const LinearWeights layer = layer_of(grids, shape);
      for (const int64_t tokens : {1, 7, 16, 50, 300}) {
        SCOPED_TRACE(format("{} {} by {}", to_string(grids.weights), to_string(shape), tokens));
        check(layer, random_tensor({tokens, shape[2]}, 3));
      }
    }
  }
}

}  // namespace
}  // namespace ingot::cuda
