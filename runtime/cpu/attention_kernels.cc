// Queries that share a key head go through it together, a few at a time, and through its positions
// in fixed segments, each with a softmax of its own. A score is one chain of multiply-adds along
// the head, a segment's output is one chain along its positions, and segments are merged in order.
// So a query's result depends neither on which others came with it, nor on which thread took which
// segment.

#include "runtime/cpu/attention_kernels.h"

#include <algorithm>
#include <cmath>
#include <type_traits>
#include <vector>

#include "core/arithmetic.h"
#include "runtime/cpu/scratch.h"
#include "runtime/cpu/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/cpu/attention_kernels.cc"
#include <hwy/foreach_target.h>

#include "runtime/cpu/simd_inl.h"

HWY_BEFORE_NAMESPACE();
namespace ingot::cpu::HWY_NAMESPACE {
namespace {

// How many sums stay in registers.
constexpr int kSums = kLanes == 16 ? 24 : 12;
constexpr int kMostQueries = kSums / 2;
// Into the second-level cache, and from there into the first.
constexpr int64_t kFarPrefetchBytes = 8192;
constexpr int64_t kNearPrefetchBytes = 2048;

struct Query {
  // The positions that it sees.
  int64_t begin;
  int64_t end;
  float* partial;
  // If not null: the bias of a key at the query's own position, amid those for `reach` either way.
  const float* bias;
  int64_t position;
  int64_t reach;
};

void multiply(const float* factors, int64_t count, float* values) {
  for (int64_t i = 0; i < count; i += kLanes) {
    store(hn::Mul(load(values + i, count - i), load(factors + i, count - i)), values + i,
          count - i);
  }
}

// Stores, at results[q] + at, the sum over i of factor(q, i) * (the vectors of row i). Vector v of
// row i lies at start_of(v) + i * stride.
template <int kQueries, int kVectors, class Start, class Factor>
HWY_INLINE void accumulate(const Start& start_of, int64_t stride, int64_t rows,
                           const Factor& factor, float* const (&results)[kQueries], int64_t at) {
  Vector sums[kQueries][kVectors];
  decltype(start_of(0)) starts[kVectors];
#pragma GCC unroll 24
  for (int i = 0; i < kQueries * kVectors; ++i) sums[i / kVectors][i % kVectors] = splat(0);
  for (int v = 0; v < kVectors; ++v) starts[v] = start_of(v);
  for (int64_t i = 0; i < rows; ++i) {
    Vector row[kVectors];
    for (int v = 0; v < kVectors; ++v) {
      const auto* stored = starts[v] + i * stride;
      // Few queries wait for memory, and many for the multipliers.
      if (kQueries < kMostQueries && v * kLanes * sizeof *stored % 64 == 0) {
        __builtin_prefetch(reinterpret_cast<const char*>(stored) + kFarPrefetchBytes, 0, 2);
        __builtin_prefetch(reinterpret_cast<const char*>(stored) + kNearPrefetchBytes);
      }
      row[v] = load(stored);
    }
#pragma GCC unroll 12
    for (int q = 0; q < kQueries; ++q) {
      const Vector weight = splat(factor(q, i));
      for (int v = 0; v < kVectors; ++v) sums[q][v] = fma(weight, row[v], sums[q][v]);
    }
  }
#pragma GCC unroll 24
  for (int i = 0; i < kQueries * kVectors; ++i)
    store(sums[i / kVectors][i % kVectors], results[i / kVectors] + at + i % kVectors * kLanes);
}

// Calls step.template operator()<vectors>(first) on runs that cover [0, count) in pairs of vectors.
template <int kQueries, class Step>
HWY_INLINE void for_vectors(int64_t count, const Step& step) {
  int64_t first = 0;
  if constexpr (4 * kQueries <= kSums) {
    for (; first + 2 * kLanes < count; first += 4 * kLanes) step.template operator()<4>(first);
  }
  for (; first < count; first += 2 * kLanes) step.template operator()<2>(first);
}

// Turns a query's scores at `count` positions from `start` into weights, which are 0 where it does
// not see, and writes its Partial but for the sums.
INGOT_KERNEL HWY_NOINLINE void weigh(const Query& query, const KvLayer& cache, int64_t kv_head,
                                     int64_t start, int64_t count, float* scores) {
  const float scale = 1 / std::sqrt(static_cast<float>(cache.keys.shape()[2]));
  const int64_t begin = std::clamp(query.begin - start, int64_t{0}, count);
  const int64_t length = std::clamp(query.end - start, begin, count) - begin;
  float* seen = scores + begin;
  if (cache.key_scales) multiply(cache.key_scales.row(kv_head) + start + begin, length, seen);
  for (int64_t i = 0; query.bias != nullptr && i < length; ++i) {
    const int64_t distance = start + begin + i - query.position;
    seen[i] += query.bias[std::clamp(distance, -query.reach, query.reach)] / scale;
  }
  const float largest = largest_of(seen, length);
  const Partial partial = {query.partial, cache.values.shape()[2]};
  partial.total() = exponentiate(seen, length, largest, scale, seen);
  partial.largest() = largest * scale;
  if (cache.value_scales) multiply(cache.value_scales.row(kv_head) + start + begin, length, seen);
  std::fill(scores, seen, 0.0f);
  std::fill(seen + length, scores + count, 0.0f);
}

// Writes each query's Partial for one segment. `elements` is [head_size, kQueries], and the queries
// come in order of position.
template <int kQueries, class Stored>
INGOT_KERNEL HWY_NOINLINE void attend_segment(const Query* queries, const float* elements,
                                              const KvLayer& cache, int64_t kv_head,
                                              int64_t segment) {
  const int64_t head_size = cache.keys.shape()[2];
  const int64_t padded = cache.values.shape()[2];
  const int64_t start =
      std::max(segment * kSegment, queries[0].begin / KvLayer::kTile * KvLayer::kTile);
  const int64_t count = std::min((segment + 1) * kSegment, queries[kQueries - 1].end) - start;
  alignas(64) float scores[kQueries][kSegment];
  float* results[kQueries];

  const Stored* keys = cache.keys.data<Stored>() + cache.key_index(kv_head, start);
  for (int q = 0; q < kQueries; ++q) results[q] = scores[q];
  for_vectors<kQueries>(count, [&]<int kVectors>(int64_t first) HWY_ATTR {
    const auto start_of = [&](int v) {
      const int64_t position = first + v * kLanes;
      return keys + (position - position % KvLayer::kTile) * head_size + position % KvLayer::kTile;
    };
    accumulate<kQueries, kVectors>(
        start_of, KvLayer::kTile, head_size,
        [&](int q, int64_t i) { return elements[i * kQueries + q]; }, results, first);
  });

  for (int q = 0; q < kQueries; ++q) {
    weigh(queries[q], cache, kv_head, start, count, scores[q]);
    results[q] = queries[q].partial;
  }

  const Stored* values = cache.values.data<Stored>() + cache.value_index(kv_head, start);
  for_vectors<kQueries>(head_size, [&]<int kVectors>(int64_t first) HWY_ATTR {
    accumulate<kQueries, kVectors>([&](int v) { return values + first + v * kLanes; }, padded,
                                   count, [&](int q, int64_t i) { return scores[q][i]; }, results,
                                   first);
  });
}

// A total of zero stands for no positions.
void merge(Partial next, Partial so_far, int64_t head_size) {
  if (next.total() == 0) return;
  if (so_far.total() == 0) {
    std::copy_n(next.sums, Partial::floats(next.padded), so_far.sums);
    return;
  }
  const float largest = std::max(so_far.largest(), next.largest());
  const Vector kept = exp(splat(so_far.largest() - largest));
  const Vector added = exp(splat(next.largest() - largest));
  for (int64_t i = 0; i < head_size; i += kLanes) {
    store(fma(load(next.sums + i), added, hn::Mul(load(so_far.sums + i), kept)), so_far.sums + i);
  }
  so_far.total() = next.total() * hn::GetLane(added) + so_far.total() * hn::GetLane(kept);
  so_far.largest() = largest;
}

void finish(Partial whole, int64_t head_size, float* output) {
  const Vector inverse = splat(1 / whole.total());
  for (int64_t i = 0; i < head_size; i += kLanes)
    store(hn::Mul(load(whole.sums + i), inverse), output + i, head_size - i);
}

struct SegmentKernel {
  int64_t queries;
  void (*run)(const Query*, const float*, const KvLayer&, int64_t, int64_t);
};

// The one for the most of `left` queries. Only the usual cache has one for each small count.
// Where each multiply-add is a call, sharing loads among queries is not worth the code.
template <class Stored, int kQueries = HWY_NATIVE_FMA ? kMostQueries : 1>
SegmentKernel kernel_for(int64_t left) {
  constexpr int kFewer = kQueries > 4                                   ? 4
                         : std::is_same_v<Stored, F16> || kQueries == 1 ? kQueries - 1
                                                                        : 1;
  if constexpr (kFewer > 0) {
    if (left < kQueries) return kernel_for<Stored, kFewer>(left);
  }
  return {kQueries, attend_segment<kQueries, Stored>};
}

// Attends for the task's queries from `first` on, as many as the kernel takes.
INGOT_KERNEL HWY_NOINLINE void attend_queries(const AttentionTask& task, int64_t first,
                                              SegmentKernel kernel) {
  const AttentionShape& shape = task.shape;
  const int64_t count = kernel.queries;
  const int64_t padded = task.rows.cache->values.shape()[2];
  const int64_t floats = Partial::floats(padded);
  auto& buffer = per_thread<std::vector<float>>([] {});
  float* elements = at_least(buffer, count * (shape.head_size + 2 * floats));
  float* newest = task.partials != nullptr ? task.partials + first * floats
                                           : elements + count * shape.head_size;
  float* merged = elements + count * (shape.head_size + floats);
  Query queries[kMostQueries] = {};
  for (int64_t q = 0; q < count; ++q) {
    const int64_t position = task.position_of(first + q);
    const float* bias = task.distance_bias;
    if (bias != nullptr) bias += (first + q) % task.group() * (2 * task.reach + 1) + task.reach;
    queries[q] = {shape.first_visible(position),
                  shape.end_of_visible(position, task.rows.rows),
                  newest + q * floats,
                  bias,
                  position,
                  task.reach};
    const float* source = task.queries + task.offset_of(first + q);
    for (int64_t i = 0; i < shape.head_size; ++i) elements[i * count + q] = source[i];
    for (float* partials : {newest, merged}) Partial{partials + q * floats, padded}.total() = 0;
  }
  const int64_t first_seen = queries[0].begin / kSegment;
  const int64_t last_seen = (queries[count - 1].end - 1) / kSegment;
  if (task.partials != nullptr) {
    if (task.segment >= first_seen && task.segment <= last_seen)
      kernel.run(queries, elements, *task.rows.cache, task.kv_head, task.segment);
    return;
  }
  for (int64_t segment = first_seen; segment <= last_seen; ++segment) {
    kernel.run(queries, elements, *task.rows.cache, task.kv_head, segment);
    for (int64_t q = 0; q < count; ++q)
      merge({newest + q * floats, padded}, {merged + q * floats, padded}, shape.head_size);
  }
  for (int64_t q = 0; q < count; ++q)
    finish({merged + q * floats, padded}, shape.head_size, task.output + task.offset_of(first + q));
}

void attend(const AttentionTask& task) {
  const DType type = task.rows.cache->keys.dtype();
  const auto choose = type == DType::kF16    ? kernel_for<F16>
                      : type == DType::kI8   ? kernel_for<int8_t>
                      : type == DType::kE4m3 ? kernel_for<E4m3>
                                             : kernel_for<float>;
  for (int64_t first = 0; first < task.query_count();) {
    const SegmentKernel kernel = choose(task.query_count() - first);
    attend_queries(task, first, kernel);
    first += kernel.queries;
  }
}

void merge_segments(const AttentionTask& task, int64_t segments, int64_t stride) {
  const int64_t padded = task.rows.cache->values.shape()[2];
  for (int64_t query = 0; query < task.query_count(); ++query) {
    const Partial whole = {task.partials + query * Partial::floats(padded), padded};
    for (int64_t i = 1; i < segments; ++i)
      merge({whole.sums + i * stride, padded}, whole, task.shape.head_size);
    finish(whole, task.shape.head_size, task.output + task.offset_of(query));
  }
}

}  // namespace
}  // namespace ingot::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ingot::cpu {

AttentionKernels attention_kernels(Isa isa) {
  return {INGOT_FOR_ISA(isa, attend), INGOT_FOR_ISA(isa, merge_segments)};
}

}  // namespace ingot::cpu
#endif
