#include "core/io/safetensors.h"
#include "core/quant/grids.h"
#include "core/quant/packed_matrix.h"
#include "core/tensor_testing.h"
#include "core/testing.h"

namespace ingot {
namespace {

using namespace ingot::testing;

const TensorMap& golden() {
  static const TensorMap kTensors = read_safetensors("testdata/schemes/golden.safetensors").tensors;
  return kTensors;
}

// The first columns of a matrix, as many as the library took.
Tensor cropped(const Tensor& matrix, int64_t columns) {
  Tensor result = nan_tensor({matrix.rows(), columns});
  for (int64_t row = 0; row < matrix.rows(); ++row)
    std::copy_n(matrix.row(row), columns, result.row(row));
  return result;
}

// Identical, except in a group of zeros, where the libraries disagree on the scale and ours need
// only stand for zeros.
void expect_row(const std::string& name, const QuantSpec& spec, const Tensor& values, int64_t row,
                const std::vector<int8_t>& codes, const std::vector<Grid>& grids) {
  const int64_t length = spec.group_length(values.columns());
  const float unit =
      golden().contains(name + ".tensor_scale") ? golden().at(name + ".tensor_scale").data()[0] : 1;
  std::vector<float> decoded(values.columns());
  dequantize_row(spec, codes.data(), grids.data(), values.columns(), decoded.data());
  for (int64_t i = 0; i < values.columns(); ++i) {
    const int64_t group = i / length;
    if (grids[group].scale == 0 && values.row(row)[i] == decoded[i] && !spec.has_offset()) continue;
    ASSERT_EQ(grids[group].scale, golden().at(name + ".scales").row(row)[group] * unit)
        << name << " row " << row;
    ASSERT_EQ(codes[i], golden().at(name + ".codes").row<int8_t>(row)[i])
        << name << " row " << row << " column " << i;
    if (spec.has_offset()) {
      ASSERT_EQ(grids[group].offset, golden().at(name + ".offsets").row(row)[group])
          << name << " row " << row;
    }
  }
}

void expect_weights(const std::string& name, const QuantSpec& spec) {
  ThreadPool threads(2);
  const Tensor values = cropped(golden().at("weight"), golden().at(name + ".codes").columns());
  const PackedMatrix packed = PackedMatrix::quantize(values, spec, threads);
  std::vector<int8_t> codes(values.columns());
  std::vector<Grid> grids(spec.groups(values.columns()));
  for (int64_t row = 0; row < values.rows(); ++row) {
    packed.read_row(row, codes.data(), grids.data());
    expect_row(name, spec, values, row, codes, grids);
  }
}

void expect_inputs(const std::string& name, std::string_view preset) {
  const Tensor& values = golden().at("input");
  const QuantSpec spec = Scheme::preset(preset)
                             .linear.inputs.value_or(QuantSpec())
                             .fitted_to(largest_magnitude(values.values()));
  std::vector<int8_t> codes(values.columns());
  std::vector<Grid> grids(spec.groups(values.columns()));
  for (int64_t row = 0; row < values.rows(); ++row) {
    quantize_row(spec, values.row(row), values.columns(), codes.data(), grids.data());
    expect_row(name, spec, values, row, codes, grids);
  }
}

QuantSpec weights_of(std::string_view preset) { return Scheme::preset(preset).linear.weights; }

TEST(Presets, MatchTorchao) {
  expect_weights("torchao.int8wo", weights_of("int8wo"));
  expect_weights("torchao.int8wo", weights_of("int8dq"));
  expect_inputs("torchao.int8dq.input", "int8dq");
  expect_weights("torchao.int4wo", weights_of("int4wo"));
  expect_weights("torchao.mxfp4", weights_of("mxfp4"));
}

TEST(Presets, MatchModelOpt) {
  expect_weights("modelopt.int8", weights_of("int8"));
  expect_inputs("modelopt.int8.input", "int8");
  expect_weights("modelopt.fp8", weights_of("fp8"));
  expect_inputs("modelopt.fp8.input", "fp8");
  expect_weights("modelopt.fp8_blockwise", weights_of("fp8_blockwise_real_quant"));
  expect_weights("modelopt.int4", weights_of("int4"));
  expect_weights("modelopt.nvfp4", weights_of("fp4"));
  expect_inputs("modelopt.nvfp4.input", "fp4");
}

// ModelOpt only simulates this one on a CPU, with reciprocals of the scales.
TEST(Presets, Int4ThenFp8HasModelOptsValues) {
  ThreadPool threads(1);
  Tensor values = nan_tensor({16, 320});
  PackedMatrix::quantize(golden().at("weight").slice_rows(0, 16), weights_of("w4a8_awq"), threads)
      .dequantize(0, 16, values.data());
  for (int64_t i = 0; i < values.size(); ++i) {
    ASSERT_FLOAT_EQ(values.data()[i], golden().at("modelopt.w4a8_awq.values").data()[i]) << i;
  }
}

TEST(Presets, MatchQuanto) {
  expect_weights("quanto.int8", grids::symmetric(NumberFormat::kInt8, kPerRow));
  expect_weights("quanto.float8", grids::symmetric(NumberFormat::kE4m3, kPerRow));
  expect_weights("quanto.int4", grids::kQuantoInt4);
  expect_inputs("quanto.int8.input", "int8");
  expect_inputs("quanto.float8.input", "fp8");
}

TEST(Presets, Nvfp4ScalesAreNeverNaN) {
  ThreadPool threads(1);
  for (const double size : {1e-3, 0.0}) {
    Tensor values = random_tensor({3, 64}, 1, size);
    std::fill_n(values.data(), 16, 0.0f);
    const PackedMatrix packed = PackedMatrix::quantize(values, grids::kNvfp4, threads);
    for (const E4m3 scale : packed.scales().values<E4m3>()) EXPECT_NE(scale.bits & 0x7F, 0x7F);
    Tensor decoded = nan_tensor(values.shape());
    packed.dequantize(0, 3, decoded.data());
    EXPECT_TRUE(Near(decoded, values, 0, 0.2));
  }
}

}  // namespace
}  // namespace ingot
