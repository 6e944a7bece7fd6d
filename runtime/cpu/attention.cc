// Queries that share a key head go through it together, a few at a time. Each score is one chain of
// multiply-adds along the head, and each output one chain along the positions, so a query's result
// does not depend on which others came with it.

#include "runtime/cpu/attention.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "core/arithmetic.h"
#include "runtime/cpu/scratch.h"
#include "runtime/cpu/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/cpu/attention.cc"
#include <hwy/foreach_target.h>

#include "runtime/cpu/simd_inl.h"

HWY_BEFORE_NAMESPACE();
namespace ingot::cpu::HWY_NAMESPACE {
namespace {

constexpr int kMostQueries = 6;

struct Query {
  const float* elements;
  // The positions that it sees.
  int64_t begin;
  int64_t end;
  float* output;
};

void multiply(const float* factors, int64_t count, float* values) {
  for (int64_t i = 0; i < count; i += kLanes) {
    store(hn::Mul(load(values + i, count - i), load(factors + i, count - i)), values + i,
          count - i);
  }
}

// sums[q] = the sum over i of factors[q][i] * (two vectors at matrix + i * stride).
template <int kQueries, class Stored>
HWY_INLINE void accumulate(const float* const (&factors)[kQueries], const Stored* matrix,
                           int64_t stride, int64_t count, Vector (&sums)[kQueries][2]) {
  for (int q = 0; q < kQueries; ++q) sums[q][0] = sums[q][1] = splat(0);
  for (int64_t i = 0; i < count; ++i, matrix += stride) {
    const Vector first = load(matrix);
    const Vector second = load(matrix + kLanes);
    for (int q = 0; q < kQueries; ++q) {
      const Vector factor = splat(factors[q][i]);
      sums[q][0] = hn::MulAdd(factor, first, sums[q][0]);
      sums[q][1] = hn::MulAdd(factor, second, sums[q][1]);
    }
  }
}

// The queries come in order of position.
template <int kQueries, class Stored>
void attend(const Query* queries, const KvLayer& cache, int64_t kv_head, int64_t head_size) {
  thread_local std::vector<float> buffer;
  // Rows of scores start with the first tile that any of the queries sees.
  const int64_t start = queries[0].begin / KvLayer::kTile * KvLayer::kTile;
  const int64_t longest = queries[kQueries - 1].end - start;
  const int64_t stride = round_up(longest, KvLayer::kTile);
  float* scores = at_least(buffer, kQueries * stride);
  const float* factors[kQueries];
  Vector sums[kQueries][2];

  for (int q = 0; q < kQueries; ++q) factors[q] = queries[q].elements;
  for (int64_t position = 0; position < longest; position += 2 * kLanes) {
    accumulate(factors, cache.keys.data<Stored>() + cache.key_index(kv_head, start + position),
               KvLayer::kTile, head_size, sums);
    for (int q = 0; q < kQueries; ++q) {
      store(sums[q][0], scores + q * stride + position);
      store(sums[q][1], scores + q * stride + position + kLanes);
    }
  }

  float inverse_totals[kQueries];
  const float scale = 1 / std::sqrt(static_cast<float>(head_size));
  for (int q = 0; q < kQueries; ++q) {
    float* row = scores + q * stride;
    const int64_t begin = queries[q].begin;
    const int64_t length = queries[q].end - begin;
    float* seen = row + (begin - start);
    if (cache.key_scales) multiply(cache.key_scales.row(kv_head) + begin, length, seen);
    inverse_totals[q] = 1 / exponentiate(seen, length, largest_of(seen, length), scale, seen);
    if (cache.value_scales) multiply(cache.value_scales.row(kv_head) + begin, length, seen);
    std::fill(row, seen, 0.0f);
    std::fill(seen + length, row + longest, 0.0f);
    factors[q] = row;
  }

  for (int64_t i = 0; i < head_size; i += 2 * kLanes) {
    accumulate(factors, cache.values.data<Stored>() + cache.value_index(kv_head, start) + i,
               cache.values.shape()[2], longest, sums);
    for (int q = 0; q < kQueries; ++q) {
      const Vector inverse = splat(inverse_totals[q]);
      store(hn::Mul(sums[q][0], inverse), queries[q].output + i, head_size - i);
      if (const int64_t next = i + kLanes; next < head_size) {
        store(hn::Mul(sums[q][1], inverse), queries[q].output + next, head_size - next);
      }
    }
  }
}

template <class Stored, int kQueries = kMostQueries>
void attend_some(const Query* queries, int64_t count, const KvLayer& cache, int64_t kv_head,
                 int64_t head_size) {
  for (; count >= kQueries; queries += kQueries, count -= kQueries) {
    attend<kQueries, Stored>(queries, cache, kv_head, head_size);
  }
  if constexpr (kQueries > 1) {
    attend_some<Stored, kQueries / 2>(queries, count, cache, kv_head, head_size);
  }
}

void attend_rows(const AttentionShape& shape, const Tensor& queries, const SequenceRows& rows,
                 int64_t kv_head, Tensor& output) {
  thread_local std::vector<Query> list;
  list.clear();
  const int64_t group = shape.heads / shape.kv_heads;
  for (int64_t i = 0; i < rows.rows; ++i) {
    const int64_t position = rows.first_position + i;
    for (int64_t head = kv_head * group; head < (kv_head + 1) * group; ++head) {
      list.push_back({queries.row(rows.first_row + i) + head * shape.head_size,
                      shape.first_visible(position), position + 1,
                      output.row(rows.first_row + i) + head * shape.head_size});
    }
  }
  const KvLayer& cache = *rows.cache;
  const DType type = cache.keys.dtype();
  const auto attend_all = type == DType::kF16    ? attend_some<F16>
                          : type == DType::kI8   ? attend_some<int8_t>
                          : type == DType::kE4m3 ? attend_some<E4m3>
                                                 : attend_some<float>;
  attend_all(list.data(), std::ssize(list), cache, kv_head, shape.head_size);
}

}  // namespace
}  // namespace ingot::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ingot::cpu {

void attention(Isa isa, ThreadPool& threads, const AttentionShape& shape, const Tensor& queries,
               const Tensor& keys, const Tensor& values, std::span<const SequenceRows> sequences,
               Tensor& output) {
  const auto attend = INGOT_FOR_ISA(isa, attend_rows);
  constexpr int64_t kRowsPerTask = 24;
  int64_t longest = 0;
  for (const SequenceRows& sequence : sequences) longest = std::max(longest, sequence.rows);
  const int64_t parts = ceil_div(longest, kRowsPerTask);
  const int64_t heads = std::ssize(sequences) * shape.kv_heads;

  // Short runs, as in decoding, need no barrier between storing and attending.
  threads.for_each(heads, [&](int64_t index) {
    const SequenceRows& rows = sequences[index / shape.kv_heads];
    const int64_t head = index % shape.kv_heads;
    for (int64_t i = 0; i < rows.rows; ++i) {
      rows.cache->store(head, rows.first_position + i,
                        keys.row(rows.first_row + i) + head * shape.head_size,
                        values.row(rows.first_row + i) + head * shape.head_size);
    }
    if (parts == 1) attend(shape, queries, rows, head, output);
  });
  if (parts == 1) return;
  threads.for_each(heads * parts, [&](int64_t index) {
    const SequenceRows& whole = sequences[index / parts / shape.kv_heads];
    const int64_t skipped = (parts - 1 - index % parts) * kRowsPerTask;  // The longest go first.
    attend(shape, queries,
           {whole.cache, whole.first_row + skipped, std::min(kRowsPerTask, whole.rows - skipped),
            whole.first_position + skipped},
           index / parts % shape.kv_heads, output);
  });
}

}  // namespace ingot::cpu
#endif
