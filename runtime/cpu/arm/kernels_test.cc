// The paths that only Arm's kernels have. //runtime/cpu:integer_linear_test holds these kernels,
// and the portable one, to the reference.

#include "core/quant/grids.h"
#include "core/tensor_testing.h"
#include "core/testing.h"
#include "runtime/cpu/backend.h"

namespace ingot::cpu {
namespace {

using namespace ingot::testing;
using namespace grids;

class ArmKernels : public ::testing::TestWithParam<Isa> {
 protected:
  void SetUp() override {
    if (std::ranges::count(supported_isas(), GetParam()) == 0)
      GTEST_SKIP() << "this processor lacks " << name_of(GetParam());
  }

  static Tensor product(Isa isa, const Tensor& input, const LinearWeights& layer) {
    Tensor output = nan_tensor({input.rows(), layer.weight.rows()});
    make_backend({1, isa})->linear(input, {{{&layer, &output}}});
    return output;
  }

  static void expect_portable_bits(const Tensor& input, const LinearWeights& layer) {
    const Tensor expected = product(Isa::kPortable, input, layer);
    // A pair and a single token; whole batches; and a batch that is mostly spare.
    for (const int64_t tokens : {3, 16, 17}) {
      EXPECT_TRUE(Identical(product(GetParam(), input.slice_rows(0, tokens), layer),
                            expected.slice_rows(0, tokens)))
          << tokens << " tokens";
    }
  }

  ThreadPool threads_{1};
};

// The rows take two whole panels and a short one, and the last panel of tiles has only one.
TEST_P(ArmKernels, CarryEveryKindOfSpanFromPanelToPanel) {
  const QuantSpec per_row = {.group_size = kPerRow};
  std::vector<LayerScheme> schemes = {
      {symmetric(kInt4, 128), per_row},     {symmetric(kInt4, 512), per_row},
      {symmetric(kInt4, 1024), per_row},    {symmetric(kInt5, kPerRow), per_row},
      {symmetric(kInt8, kPerRow), per_row}, {{kInt8, kPerRow, kAffine}, per_row},
      {{kInt8, 64, kAffine}, per_row},      {byte_scaled(kNl3, 64), per_row}};
  for (const QuantSpec& weights : {kQ4, kQ8, kMxfp4, byte_scaled(kNl2), byte_scaled(kNl3), kQ4Min,
                                   kQ5, kIq4Nl, kQ2K, kQ3K, kQ4K, kQ5K, kQ6K})
    schemes.push_back({weights, kBlockInt8});
  const Tensor values = random_tensor({48, 1120}, 1);
  const Tensor input = random_tensor({17, 1120}, 2);
  for (const LayerScheme& scheme : schemes) {
    SCOPED_TRACE(to_string(scheme.weights));
    expect_portable_bits(
        input, {PackedMatrix::quantize(values, scheme.weights, threads_), {}, scheme.inputs});
  }
}

// Without dot products, small weights are summed in 16 bits.
TEST_P(ArmKernels, NoCodeOverflowsWithTheLowestInput) {
  const Tensor input = tensor_of(std::vector<float>(17UL * 64, -128), {17, 64});
  for (const NumberFormat format : kNumberFormats) {
    const FormatFacts facts = facts_of(format);
    if (facts.integer_factor != 1) continue;
    SCOPED_TRACE(facts.name);
    const int count = 1 << facts.bits;
    std::vector<int8_t> codes;
    for (int row = 0; row < count; ++row)
      codes.insert(codes.end(), 64, static_cast<int8_t>(facts.is_integer ? row - count / 2 : row));
    expect_portable_bits(input,
                         {pack_codes(signed_blocks(format), tensor_of(codes, {count, 64}), 1),
                          {},
                          per_tensor(kInt8).fitted_to(127)});
  }
}

INSTANTIATE_TEST_SUITE_P(Isas, ArmKernels,
                         ::testing::Values(Isa::kNeon, Isa::kNeonDot, Isa::kNeonI8mm),
                         [](const auto& info) { return std::string(name_of(info.param)); });

}  // namespace
}  // namespace ingot::cpu
