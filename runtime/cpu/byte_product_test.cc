#include "runtime/cpu/byte_product.h"

#include "core/quant/grids.h"
#include "core/tensor_testing.h"
#include "core/testing.h"

namespace ingot::cpu {

void multiply_bytes_avx512_vnni_emulated(const BytePanel* left, const BytePanel* right,
                                         int64_t panels, float* totals);

namespace {

using namespace ingot::testing;

Tensor product(MatmulOperand left, const Weight& right, int threads = 2,
               ByteKernel kernel = byte_kernel(supported_isas().back())) {
  ThreadPool pool(threads);
  Tensor output = nan_tensor({left.rows(), right.columns()});
  byte_product(kernel, pool, left, right, output);
  return output;
}

// The norm of the error over that of the product, which is summed in doubles.
double relative_error(const Tensor& left, const Tensor& right, const Tensor& actual) {
  double errors = 0;
  double squares = 0;
  for (int64_t i = 0; i < left.rows(); ++i) {
    for (int64_t j = 0; j < right.columns(); ++j) {
      double sum = 0;
      for (int64_t k = 0; k < right.rows(); ++k) sum += double{left.row(i)[k]} * right.row(k)[j];
      errors += std::pow(actual.row(i)[j] - sum, 2);
      squares += sum * sum;
    }
  }
  return std::sqrt(errors / squares);
}

TEST(ByteProduct, IsWithinThreePercentAtAnySizeAndInEitherLayout) {
  // Past a panel, a task, and what is packed at once, in each dimension.
  for (const auto& [rows, depth, columns] :
       {std::array<int64_t, 3>{9, 3, 7}, {33, 130, 35}, {5, 40, 300}, {7, 2200, 9}, {2100, 9, 5}}) {
    const Tensor left = random_tensor({rows, depth}, 1, 1e-6);
    const Tensor right = random_tensor({depth, columns}, 2, 300);
    EXPECT_LT(relative_error(left, right, product({left}, right)), 0.03) << rows;
    EXPECT_LT(relative_error(left, right, product({left.transposed(), true}, right)), 0.03) << rows;
  }
}

TEST(ByteProduct, AddsToAllOfAMatrixOrToItsLowerHalf) {
  ThreadPool pool(2);
  const Tensor rows = random_tensor({50, 300}, 1);
  const Tensor alone = product({rows, true}, rows);
  for (const ByteResult result : {ByteResult::kAdded, ByteResult::kAddedToLower}) {
    Tensor total = alone.clone();
    byte_product(byte_kernel(supported_isas().back()), pool, {rows, true}, rows, total, result);
    for (int64_t i = 0; i < 300; ++i) {
      for (int64_t j = 0; j < (result == ByteResult::kAdded ? 300 : i + 1); ++j)
        ASSERT_NEAR(total.row(i)[j], 2 * alone.row(i)[j], 1e-4) << i << ", " << j;
    }
  }
}

// Equal lines give the largest sum that their norms allow, and two lone values the largest pair.
TEST(ByteProduct, NoSumOverflows) {
  for (const int64_t nonzero : {1, 2, 4, 7, 16, 33, 128}) {
    for (const float sign : {1.0f, -1.0f}) {
      Tensor left = Tensor::zeros(DType::kF32, {1, 128});
      std::fill_n(left.data(), nonzero, 1.0f);
      const Tensor right = left.transposed();
      std::fill_n(left.data(), nonzero, sign);
      for (const Isa isa : supported_isas()) {
        EXPECT_NEAR(product({left}, right, 1, byte_kernel(isa)).data()[0] / nonzero, sign, 0.03)
            << nonzero << " on " << name_of(isa);
      }
    }
  }
}

TEST(ByteProduct, HasTheSameBitsOnEveryKernelAndAnyThreads) {
  const Tensor left = random_tensor({40, 200}, 1);
  const Tensor right = left.transposed();
  const Tensor expected = product({left}, right, 1, byte_kernel(Isa::kPortable));
  for (const Isa isa : supported_isas())
    EXPECT_TRUE(Identical(product({left}, right, 3, byte_kernel(isa)), expected)) << name_of(isa);
  EXPECT_TRUE(Identical(product({left}, right, 2, multiply_bytes_avx512_vnni_emulated), expected));
}

TEST(ByteProduct, AStoredMatrixCountsAsItsValues) {
  ThreadPool threads(1);
  const Tensor left = random_tensor({3, 21}, 1);
  std::vector<Weight> matrices = {random_tensor({21, 77}, 2).to(DType::kBf16)};
  for (const QuantSpec& spec :
       {grids::kQ4, grids::kQ5Min, grids::kQ2K, grids::kQ6K, grids::kIq4Nl, grids::kTorchaoInt8,
        grids::kAsymmetricInt4, grids::kMxfp4, grids::kNvfp4, grids::kInt4ThenFp8,
        grids::byte_scaled(NumberFormat::kNl2), grids::byte_scaled(NumberFormat::kNl3, 64)}) {
    const int64_t columns = spec.scale_bits != 0 && spec.group_size < 32 ? 288 : 277;
    matrices.emplace_back(PackedMatrix::quantize(random_tensor({21, columns}, 2), spec, threads));
  }
  for (const Weight& matrix : matrices) {
    Tensor values = nan_tensor(matrix.shape());
    matrix.read_rows(0, matrix.rows(), values.data());
    EXPECT_TRUE(Identical(product({left}, matrix), product({left}, values)))
        << &matrix - matrices.data();
  }
}

TEST(ByteProduct, ZerosStayZerosAndWhatIsNotFiniteShows) {
  const Tensor zeros = Tensor::zeros(DType::kF32, {2, 2});
  EXPECT_TRUE(Near(product({zeros}, random_tensor({2, 2}, 1)), zeros, 0));
  for (const float bad : {NAN, INFINITY}) {
    for (const int64_t place : {0, 2}) {
      Tensor spoiled = random_tensor({4, 4}, 1);
      spoiled.row(place)[place] = bad;
      const Tensor sound = random_tensor({4, 4}, 2);
      EXPECT_FALSE(std::isfinite(product({spoiled}, sound).row(place)[1]));
      EXPECT_FALSE(std::isfinite(product({spoiled, true}, sound).row(place)[1]));
      EXPECT_FALSE(std::isfinite(product({sound}, spoiled).row(1)[place]));
    }
  }
}

}  // namespace
}  // namespace ingot::cpu
