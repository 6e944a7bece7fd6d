#include "core/tensor.h"
#include "core/tensor_testing.h"
#include "core/testing.h"

namespace ingot {
namespace {

using namespace ingot::testing;

TEST(Tensor, ViewsShareElementsAndClonesDoNot) {
  Tensor matrix = tensor_of<float>({1, 2, 3, 4, 5, 6}, {3, 2});
  const Tensor copy = matrix.clone();
  matrix.slice_rows(1, 2).reshaped({4}).data()[0] = 9;
  EXPECT_EQ(matrix.row(1)[0], 9);
  EXPECT_EQ(copy.row(1)[0], 3);
  EXPECT_TRUE(Identical(copy.transposed(), tensor_of<float>({1, 3, 5, 2, 4, 6}, {2, 3})));
}

TEST(Tensor, IsAlignedAndZeroedAtEverySize) {
  for (const int64_t size : {0, 1, 1000, 1 << 20}) {
    const Tensor zeros = Tensor::zeros(DType::kI32, {size});
    EXPECT_EQ(reinterpret_cast<uintptr_t>(zeros.bytes().data()) % 64, 0U);
    EXPECT_EQ(std::ranges::count(zeros.values<int32_t>(), 0), size);
  }
}

TEST(Tensor, NarrowFloatsRoundTiesToEven) {
  const auto through = [](DType type, float value) {
    return tensor_of<float>({value}, {1}).to(type).to(DType::kF32).data()[0];
  };
  EXPECT_EQ(through(DType::kBf16, 257), 256);
  EXPECT_EQ(through(DType::kBf16, 259), 260);
  EXPECT_EQ(through(DType::kF16, 2049), 2048);
  EXPECT_EQ(through(DType::kF16, 2051), 2052);
  EXPECT_EQ(through(DType::kF16, 0x1p-24f), 0x1p-24f);
  EXPECT_EQ(through(DType::kF16, 1e6), INFINITY);
  EXPECT_TRUE(std::isnan(through(DType::kBf16, std::bit_cast<float>(0x7F800001))));
}

TEST(Tensor, RefusesMisuse) {
  const Tensor matrix = Tensor::zeros(DType::kI8, {2, 3});
  const auto bad = ErrorCode::kInvalidArgument;
  EXPECT_THAT([&] { matrix.data<float>(); }, FailsWith(bad, "got i8 [2, 3]"));
  EXPECT_THAT([&] { matrix.reshaped({5}); }, FailsWith(bad, "cannot reshape"));
  EXPECT_THAT([&] { matrix.slice_rows(1, 2); }, FailsWith(bad, "cannot take 2 rows"));
  EXPECT_THAT([&] { matrix.to(DType::kF32); }, FailsWith(bad, "cannot convert i8"));
  EXPECT_THAT([] { Tensor::empty(DType::kF32, {-1}); }, FailsWith(bad, "no tensor"));
  EXPECT_THAT([] { Tensor::empty(DType::kF32, {0, 1LL << 40, 1LL << 40}); },
              FailsWith(bad, "no tensor"));
}

}  // namespace
}  // namespace ingot
