#include <numeric>
#include "core/rotary.h"
#include "runtime/cuda/testing.h"

namespace ingot::cuda {
namespace {

using namespace ingot::testing;

class CudaAttention : public CudaTest {
 protected:
  static QueriesKeysValues inputs_of(const AttentionShape& shape, int64_t rows) {
    const Shape narrow = {rows, shape.kv_heads * shape.head_size};
    return {random_tensor({rows, shape.heads * shape.head_size}, 1), random_tensor(narrow, 2),
            random_tensor(narrow, 3)};
  }

  static Tensor rotations_of(const AttentionShape& shape, int64_t rows) {
    std::vector<int32_t> positions(rows);
    std::iota(positions.begin(), positions.end(), 0);
    return rotary_rotations(positions, shape.head_size, 1e4);
  }

  // One rotated sequence, in chunks of these lengths.
  static Tensor attend(Backend& backend, const AttentionShape& shape, DType type,
                       const std::vector<int64_t>& chunks) {
    const int64_t length = std::reduce(chunks.begin(), chunks.end());
    const QueriesKeysValues x = inputs_of(shape, length);
    const Tensor rotations = rotations_of(shape, length);
    KvLayer cache(type, shape.kv_heads, shape.head_size, chunks.front(), backend.device());
    const Tensor output = nan_tensor(x.queries.shape());
    int64_t first = 0;
    for (const int64_t rows : chunks) {
      if (cache.capacity() < first + rows) cache = cache.moved(0, first, length);
      Outputs own = {x.queries.slice_rows(first, rows), x.keys.slice_rows(first, rows),
                     output.slice_rows(first, rows)};
      backend.rotate_and_attend(rotations.slice_rows(first, rows), shape, own[0], own[1],
                                x.values.slice_rows(first, rows), {{{&cache, 0, rows, first}}},
                                own[2]);
      first += rows;
    }
    return output;
  }

  void check_gradient(const AttentionShape& shape, int64_t length) {
    const QueriesKeysValues x = inputs_of(shape, 2 * length + 1);
    expect_agreement(
        [&](TrainingBackend& backend) {
          QueriesKeysValues d = {nan_tensor(x.queries.shape()), nan_tensor(x.keys.shape()),
                                 nan_tensor(x.keys.shape())};
          backend.attention_gradient(shape, {{length / 2, length, 1, length - length / 2}}, x,
                                     random_tensor(x.queries.shape(), 4, 1e-9), d);
          return Outputs{d.queries, d.keys, d.values};
        },
        kBf16Tolerance);
  }
};

TEST_F(CudaAttention, EveryCacheAtAwkwardShapes) {
  for (const DType type : {DType::kF16, DType::kF32, DType::kI8, DType::kE4m3}) {
    for (const AttentionShape shape : {AttentionShape{1, 1, 2}, {6, 2, 24}, {2, 1, 80}}) {
      SCOPED_TRACE(format("{} {}", name_of(type), shape.head_size));
      expect_agreement(
          [&](TrainingBackend& backend) {
            return Outputs{attend(backend.forward(), shape, type, {1, 30, 1, 1, 37, 1})};
          },
          kF16Tolerance);
    }
  }
}

TEST_F(CudaAttention, ARowHasTheSameBitsInAnyChunk) {
  for (const auto& [shape, type] : {std::pair(AttentionShape{3, 1, 64}, DType::kI8),
                                    {{18, 1, 128}, DType::kF16},
                                    {{2, 2, 20}, DType::kE4m3},
                                    {{2, 1, 40}, DType::kF32}}) {
    EXPECT_TRUE(Identical(attend(*forward_, shape, type, {1, 1, 29, 1, 1, 5, 1, 1}),
                          attend(*forward_, shape, type, {40})));
  }
}

// One warp merges 32 tiles, several take turns, and then each takes more than one turn.
TEST_F(CudaAttention, ManyTilesAreMergedInOrder) {
  const AttentionShape shape = {1, 1, 8};
  for (const int64_t position : {1023, 1024, 16500}) {
    KvLayer cache(DType::kF16, 1, 8, position + 2, forward_->device());
    random_tensor(cache.keys.shape(), 1).to(DType::kF16).copy_to(cache.keys);
    random_tensor(cache.values.shape(), 2).to(DType::kF16).copy_to(cache.values);
    const QueriesKeysValues x = inputs_of(shape, 2);
    const auto first_of = [&](int64_t rows) {
      Tensor output = nan_tensor({rows, 8});
      forward_->attention(shape, x.queries.slice_rows(0, rows), x.keys.slice_rows(0, rows),
                          x.values.slice_rows(0, rows), {{{&cache, 0, rows, position}}}, output);
      return output.slice_rows(0, 1);
    };
    const Tensor alone = first_of(1);
    EXPECT_TRUE(Near(alone, first_of(2), 0)) << position;
  }
}

TEST_F(CudaAttention, HugeScoresChooseOneValue) {
  const AttentionShape shape = {1, 1, 128};
  const Tensor x = random_tensor({3, 128}, 1, 10000).to(DType::kF16).to(DType::kF32);
  KvLayer cache(DType::kF16, 1, 128, 3, forward_->device());
  Tensor output = nan_tensor(x.shape());
  forward_->attention(shape, x, x, x, {{{&cache, 0, 3, 0}}}, output);
  EXPECT_TRUE(Identical(output, x));
}

TEST_F(CudaAttention, LargeHeadsAreTakenInPieces) {
  for (const auto& [shape, type] : {std::pair(AttentionShape{2, 1, 512}, DType::kI8),
                                    {{17, 1, 130}, DType::kF16},
                                    {{2, 2, 256, 9}, DType::kF16}}) {
    SCOPED_TRACE(shape.head_size);
    const Tensor whole = attend(*forward_, shape, type, {34});
    EXPECT_TRUE(Near(whole, attend(reference_->forward(), shape, type, {34}), 0, kF16Tolerance));
    EXPECT_TRUE(Identical(attend(*forward_, shape, type, {1, 31, 1, 1}), whole));
  }
  check_gradient({2, 1, 130}, 66);
  check_gradient({1, 1, 512, 9}, 33);
}

TEST_F(CudaAttention, SlidingWindows) {
  for (const int64_t window : {1, 7, 40}) {
    const AttentionShape shape = {2, 1, 16, window};
    const std::vector<int64_t> chunks = {1, 30, 1, 1, 70, 1};
    expect_agreement(
        [&](TrainingBackend& backend) {
          return Outputs{attend(backend.forward(), shape, DType::kF16, chunks)};
        },
        kF16Tolerance);
    EXPECT_TRUE(Identical(attend(*forward_, shape, DType::kF16, chunks),
                          attend(*forward_, shape, DType::kF16, {104})));
  }
  check_gradient({2, 1, 16, 7}, 135);
  check_gradient({1, 1, 16, 40}, 135);
}

TEST_F(CudaAttention, CachesHoldTheHostsBits) {
  const AttentionShape shape = {2, 2, 40};
  const QueriesKeysValues x = inputs_of(shape, 32);
  for (const DType type : {DType::kF16, DType::kI8, DType::kE4m3}) {
    expect_agreement(
        [&](TrainingBackend& backend) {
          KvLayer cache(type, 2, 40, 32, backend.forward().device());
          Tensor y = nan_tensor(x.queries.shape());
          backend.forward().attention(shape, x.queries, x.keys, x.values, {{{&cache, 0, 32, 0}}},
                                      y);
          return type == DType::kF16
                     ? Outputs{cache.keys, cache.values}
                     : Outputs{cache.keys, cache.values, cache.key_scales, cache.value_scales};
        },
        0);
  }
}

TEST_F(CudaAttention, SequencesOfDifferentLengthsInOneCall) {
  const AttentionShape shape = {4, 2, 16};
  const QueriesKeysValues x = inputs_of(shape, 45);
  expect_agreement(
      [&](TrainingBackend& backend) {
        KvLayer half(DType::kF16, 2, 16, 41, backend.forward().device());
        KvLayer full(DType::kF32, 2, 16, 4, backend.forward().device());
        Tensor y = nan_tensor(x.queries.shape());
        backend.forward().attention(shape, x.queries, x.keys, x.values,
                                    {{{&half, 0, 40, 0}, {&full, 40, 3, 0}}}, y);
        backend.forward().attention(shape, x.queries, x.keys, x.values,
                                    {{{&half, 43, 1, 40}, {&full, 44, 1, 3}}}, y);
        return Outputs{y};
      },
      kF16Tolerance);
}

TEST_F(CudaAttention, TheGradient) {
  check_gradient({1, 1, 3}, 2);
  check_gradient({4, 2, 24}, 71);
  check_gradient({2, 1, 100}, 33);
}

TEST_F(CudaAttention, WhatItCannotTakeIsRefused) {
  EXPECT_THAT([&] { attend(*forward_, {1, 1, 514}, DType::kF16, {1}); },
              FailsWith(ErrorCode::kUnsupported, "up to 512"));
  KvLayer on_host(DType::kF16, 1, 2, 1);
  Tensor x = random_tensor({1, 2}, 1);
  EXPECT_THAT(([&] { forward_->attention({1, 1, 2}, x, x, x, {{{&on_host, 0, 1, 0}}}, x); }),
              FailsWith(ErrorCode::kInvalidArgument, "device"));
}

TEST_F(CudaAttention, TheShapesOfRealModels) {
  if (!takes_large_shapes()) GTEST_SKIP() << "needs a GPU";
  use_cpu_kernels_as_reference();
  for (const AttentionShape shape : {AttentionShape{8, 2, 128}, {9, 3, 64}, {4, 1, 256}}) {
    const Tensor whole = attend(*forward_, shape, DType::kF16, {1100});
    EXPECT_TRUE(
        Near(whole, attend(reference_->forward(), shape, DType::kF16, {1100}), 0, kF16Tolerance));
    std::vector<int64_t> chunks(301, 1);
    chunks[100] = 800;
    EXPECT_TRUE(Identical(attend(*forward_, shape, DType::kF16, chunks), whole));
    check_gradient(shape, 500);
  }
}

}  // namespace
}  // namespace ingot::cuda
