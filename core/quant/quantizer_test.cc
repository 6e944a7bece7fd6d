#include "core/quant/quantizer.h"
#include "core/io/safetensors.h"
#include "core/quant/grids.h"
#include "core/quant/packed_matrix.h"
#include "core/quant/scheme_json.h"
#include "core/tensor_testing.h"
#include "core/testing.h"

namespace ingot {
namespace {

using namespace ingot::testing;

Tensor golden(const std::string& name) {
  return read_safetensors("testdata/quantizers/golden.safetensors").tensors.at(name);
}

// Packs the golden weight and reads it back.
void expect_golden_weights(const QuantSpec& spec, const std::string& name) {
  ThreadPool threads(2);
  const PackedMatrix packed = PackedMatrix::quantize(golden("weight"), spec, threads);
  Tensor codes = Tensor::empty(DType::kI8, {packed.rows(), packed.columns()});
  Tensor scales = nan_tensor({packed.rows(), spec.groups(packed.columns())});
  std::vector<Grid> grids(scales.columns());
  for (int64_t row = 0; row < packed.rows(); ++row) {
    packed.read_row(row, codes.row<int8_t>(row), grids.data());
    std::ranges::transform(grids, scales.row(row), &Grid::scale);
  }
  EXPECT_TRUE(Identical(codes, golden(name + ".codes"))) << name;
  EXPECT_TRUE(Identical(scales, golden(name + ".scales").to(DType::kF32))) << name;
}

TEST(Quantizer, WeightsOf8da4wAreTorchaos) {
  for (const int group : {32, 64, 128, 256}) {
    expect_golden_weights(Scheme::preset("8da4w", group).linear.weights, format("8da4w.{}", group));
  }
}

TEST(Quantizer, ActivationsOf8da4wAreTorchaos) {
  const Tensor input = golden("input");
  Tensor codes = Tensor::empty(DType::kI8, input.shape());
  for (int64_t row = 0; row < input.rows(); ++row) {
    Grid grid;
    quantize_row(grids::kAsymmetricInt8, input.row(row), input.columns(), codes.row<int8_t>(row),
                 &grid);
    EXPECT_EQ(grid.scale, golden("8da4w.input.scales").data()[row]);
    EXPECT_EQ(grid.zero_point, golden("8da4w.input.zero_points").data<int32_t>()[row]);
  }
  EXPECT_TRUE(Identical(codes, golden("8da4w.input.codes")));
}

TEST(Quantizer, WeightsOfW4a8AreGgufs) {
  expect_golden_weights(Scheme::preset("w4a8").linear.weights, "q4_0");
  expect_golden_weights(Scheme::preset("w4a8").head.weights, "q8_0");
}

TEST(Quantizer, WeightsOfNf4AreTorchaos) {
  EXPECT_THAT(golden("nf4.values").values(), ::testing::ElementsAreArray(formats::Nf4::kValues));
  expect_golden_weights(grids::symmetric(NumberFormat::kNf4, 64), "nf4");
}

TEST(Quantizer, RoundsBeforeAddingTheZeroPoint) {
  const std::vector<float> values = {-129, 126, 0.5, 1.5, 2.5};
  std::vector<int8_t> codes(5);
  Grid grid;
  quantize_row(grids::kAsymmetricInt8, values.data(), 5, codes.data(), &grid);
  EXPECT_EQ(grid.scale, 1);
  EXPECT_EQ(grid.zero_point, 1);
  EXPECT_THAT(codes, ::testing::ElementsAre(-128, 127, 1, 3, 3));
}

TEST(Quantizer, NoRuleHidesANaN) {
  for (const ScaleRule rule : {ScaleRule::kSignedExtreme, ScaleRule::kAbsMax, ScaleRule::kHalfRange,
                               ScaleRule::kMinMax, ScaleRule::kOffset, ScaleRule::kPowerOfTwo}) {
    for (const float bad : {NAN, -NAN, INFINITY, -INFINITY}) {
      const std::vector<float> values = {1, bad, -2};
      std::vector<int8_t> codes(3);
      Grid grid;
      quantize_row({.rule = rule}, values.data(), 3, codes.data(), &grid);
      EXPECT_FALSE(std::isfinite(grid.scale)) << static_cast<int>(rule) << " " << bad;
    }
  }
}

TEST(PackedMatrix, HoldsTheRoundedValuesAtAwkwardShapes) {
  ThreadPool threads(3);
  const Scheme grouped = Scheme::preset("8da4w", 128);
  for (const QuantSpec& spec : {Scheme::preset("w4a8").linear.weights, grouped.linear.weights,
                                grouped.head.weights, QuantSpec{.group_size = kPerRow}}) {
    for (const Shape& shape : {Shape{1, 1}, Shape{17, 33}, Shape{50, 576}}) {
      const Tensor values = random_tensor(shape, 1);
      Tensor expected = nan_tensor(shape);
      for (int64_t row = 0; row < shape[0]; ++row) {
        fake_quantize_row(spec, values.row(row), shape[1], expected.row(row));
      }
      Tensor actual = nan_tensor(shape);
      PackedMatrix::quantize(values, spec, threads).dequantize(0, shape[0], actual.data());
      EXPECT_TRUE(Identical(actual, expected));
      EXPECT_TRUE(Near(actual, values, 0, 1.01 / highest_code(spec.format)));
    }
  }
}

TEST(PackedMatrix, HasTheDocumentedLayout) {
  Tensor codes = Tensor::zeros(DType::kI8, {18, 16});
  codes.row<int8_t>(17)[10] = -8;
  codes.row<int8_t>(17)[14] = 7;
  const PackedMatrix packed = pack_codes({.format = NumberFormat::kInt4}, codes, 3);
  // Tile 1, line 1, lane 1, byte 2.
  EXPECT_EQ(packed.codes().row<uint8_t>(1)[64 + 4 + 2], 0xF0);
  EXPECT_EQ(std::ranges::count(packed.codes().values<uint8_t>(), 0x88), 2 * 4 * 64 - 1);
  EXPECT_EQ(packed.row_sums().data()[17], -3);
}

TEST(PackedMatrix, RefusesScalesThatAreNotFinite) {
  ThreadPool threads(1);
  const Tensor values = tensor_of<float>({1, 1e6}, {2, 1});
  EXPECT_THAT(
      [&] { PackedMatrix::quantize(values, Scheme::preset("w4a8").linear.weights, threads); },
      FailsWith(ErrorCode::kNumeric, "row 1"));
}

TEST(Scheme, PresetsAreFoundByName) {
  EXPECT_EQ(Scheme::preset("8DA4W-qat").linear, Scheme::preset("8da4w").linear);
  EXPECT_THAT([] { Scheme::preset("w3"); },
              FailsWith(ErrorCode::kUnsupported, "'w3'; Ingot knows w4a8"));
  EXPECT_THAT([] { Scheme::preset("8da4w", 48); },
              FailsWith(ErrorCode::kInvalidArgument, "not 48"));
  const QuantSpec spec = Scheme::preset("w4a8", 64).linear.weights;
  EXPECT_EQ(quant_spec_from(json_of(spec)), spec);
}

TEST(Quantizer, Q8NeverWritesMinus128WhateverItsScale) {
  const std::vector<float> values = {-1000, -127.6f, -126.6f, 1000};
  std::vector<int8_t> codes(4);
  encode(grids::kQ8, {1}, values.data(), 4, codes.data());
  EXPECT_THAT(codes, ::testing::ElementsAre(-127, -127, -127, 127));
  encode(grids::kTorchaoInt8, {1}, values.data(), 4, codes.data());
  EXPECT_THAT(codes, ::testing::ElementsAre(-128, -128, -127, 127));
}

}  // namespace
}  // namespace ingot
