#include "core/autograd/buffer_pool.h"

#include <gtest/gtest.h>

namespace ingot {
namespace {

TEST(BufferPool, ReusesOnlyWhatCameBack) {
  BufferPool pool;
  Tensor first = pool.take(DType::kF32, {4, 8});
  const float* address = first.data();
  const Tensor second = pool.take(DType::kF32, {32});
  EXPECT_GE(second.data(), address + 32);
  first = {};
  EXPECT_EQ(pool.take(DType::kF32, {8, 4}).data(), address);
}

TEST(BufferPool, JoinsGapsOnBothSides) {
  BufferPool pool;
  std::vector<Tensor> held;
  for (int i = 0; i < 4; ++i) held.push_back(pool.take(DType::kF32, {1000}));
  const float* address = held[0].data();
  const int64_t peak = pool.peak_bytes();
  for (const int i : {0, 2, 1}) held[i] = {};
  EXPECT_EQ(pool.take(DType::kF32, {3000}).data(), address);
  EXPECT_EQ(pool.peak_bytes(), peak);
}

TEST(BufferPool, ATensorOutlivesClearingAndThePool) {
  Tensor kept;
  {
    BufferPool pool;
    kept = pool.take(DType::kF32, {1 << 20});
    kept.values().back() = 3;
    pool.clear();
    pool.take(DType::kF32, {1 << 20}).fill_with_zeros();
  }
  EXPECT_EQ(kept.values().back(), 3);
}

}  // namespace
}  // namespace ingot
