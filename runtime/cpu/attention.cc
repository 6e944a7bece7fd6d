#include "runtime/cpu/attention.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <vector>

#include "core/arithmetic.h"
#include "runtime/cpu/attention_kernels.h"
#include "runtime/cpu/attention_plan.h"
#include "runtime/cpu/lanes.h"
#include "runtime/cpu/scratch.h"

namespace ingot::cpu {
namespace {

// One call, as a list of key heads: those of each sequence in turn.
class Call {
 public:
  Call(Isa isa, ThreadPool& threads, const AttentionShape& shape, const Tensor& queries,
       const Tensor& keys, const Tensor& values, std::span<const SequenceRows> sequences,
       Tensor& output)
      : kernels_(attention_kernels(isa)),
        threads_(threads),
        shape_(shape),
        queries_(queries),
        keys_(keys),
        values_(values),
        sequences_(sequences),
        output_(output),
        heads_(std::ssize(sequences) * shape.kv_heads) {
    for (const SequenceRows& rows : sequences) {
      most_rows_ = std::max(most_rows_, rows.rows);
      const int64_t last = (rows.first_position + rows.rows - 1) / kSegment;
      most_segments_ = std::max(most_segments_, last + 1 - first_segment(rows));
    }
  }

  void run() {
    const AttentionPlan plan(heads_, most_rows_, most_segments_, threads_.size());
    if (plan.cut == AttentionPlan::Cut::kRows) return by_rows(plan);
    if (plan.cut == AttentionPlan::Cut::kSegments) return by_segments();
    threads_.for_each(heads_, [&](int64_t head) {
      const AttentionTask task = task_of(head);
      store(task, 0, INT64_MAX);
      kernels_.attend(task);
    });
  }

 private:
  int64_t first_segment(const SequenceRows& rows) const {
    return shape_.first_visible(rows.first_position) / kSegment;
  }

  AttentionTask task_of(int64_t head) const {
    return {shape_, sequences_[head / shape_.kv_heads], head % shape_.kv_heads, queries_.data(),
            output_.data()};
  }

  // Those of the task's keys and values whose positions lie in [begin, end).
  void store(const AttentionTask& task, int64_t begin, int64_t end) const {
    const SequenceRows& rows = task.rows;
    const int64_t column = task.kv_head * shape_.head_size;
    for (int64_t position = std::max(begin, rows.first_position);
         position < std::min(end, rows.first_position + rows.rows); ++position) {
      const int64_t row = rows.first_row + position - rows.first_position;
      rows.cache->store(task.kv_head, position, keys_.row(row) + column, values_.row(row) + column);
    }
  }

  void by_rows(const AttentionPlan& plan) {
    // Keys are stored a tile at a time, since its positions share cache lines.
    const int64_t tiles = ceil_div(most_rows_, KvLayer::kTile) + 1;
    for_each_piece(threads_, heads_ * tiles, {}, [&](int64_t begin, int64_t end) {
      for (int64_t index = begin; index < end; ++index) {
        const AttentionTask task = task_of(index / tiles);
        const int64_t tile = task.rows.first_position / KvLayer::kTile + index % tiles;
        store(task, tile * KvLayer::kTile, (tile + 1) * KvLayer::kTile);
      }
    });
    threads_.for_each(heads_ * plan.parts, [&](int64_t index) {
      const auto [head, skipped] = plan.rows_of(index);
      AttentionTask task = task_of(head);
      task.rows.first_row += skipped;
      task.rows.first_position += skipped;
      task.rows.rows = std::min(plan.rows_per_task, task.rows.rows - skipped);
      kernels_.attend(task);
    });
  }

  void by_segments() {
    auto& buffer = per_thread<std::vector<float>>([] {});
    const int64_t stride = most_rows_ * (shape_.heads / shape_.kv_heads) *
                           Partial::floats(sequences_.front().cache->values.shape()[2]);
    float* partials = at_least(buffer, heads_ * most_segments_ * stride);
    // Each thread takes a run of segments, which lie together in memory.
    for_each_piece(threads_, heads_ * most_segments_, {}, [&](int64_t begin, int64_t end) {
      for (int64_t index = begin; index < end; ++index) {
        AttentionTask task = task_of(index / most_segments_);
        task.partials = partials + index * stride;
        task.segment = first_segment(task.rows) + index % most_segments_;
        store(task, task.segment * kSegment, (task.segment + 1) * kSegment);
        kernels_.attend(task);
      }
    });
    threads_.for_ranges(heads_, most_segments_ * stride, [&](int64_t begin, int64_t end) {
      for (int64_t head = begin; head < end; ++head) {
        AttentionTask task = task_of(head);
        task.partials = partials + head * most_segments_ * stride;
        kernels_.merge_segments(task, most_segments_, stride);
      }
    });
  }

  AttentionKernels kernels_;
  ThreadPool& threads_;
  const AttentionShape& shape_;
  const Tensor& queries_;
  const Tensor& keys_;
  const Tensor& values_;
  std::span<const SequenceRows> sequences_;
  Tensor& output_;
  int64_t heads_;
  int64_t most_rows_ = 0;
  int64_t most_segments_ = 0;
};

}  // namespace

void attention(Isa isa, ThreadPool& threads, const AttentionShape& shape, const Tensor& queries,
               const Tensor& keys, const Tensor& values, std::span<const SequenceRows> sequences,
               Tensor& output) {
  Call(isa, threads, shape, queries, keys, values, sequences, output).run();
}

// A task is one key head of one text. Its thread lays out the keys and values as a cache holds
// them.
void attend_within(Isa isa, ThreadPool& threads, const AttentionShape& shape,
                   const TextsToAttend& texts, Tensor& output) {
  const AttentionKernels kernels = attention_kernels(isa);
  const int64_t size = shape.head_size;
  const int64_t group = shape.heads / shape.kv_heads;
  std::vector<int64_t> first_rows(texts.lengths.size());
  std::exclusive_scan(texts.lengths.begin(), texts.lengths.end(), first_rows.begin(), int64_t{0});
  threads.for_each(std::ssize(first_rows) * shape.kv_heads, [&](int64_t index) {
    const int64_t first = first_rows[index / shape.kv_heads];
    const int64_t length = texts.lengths[index / shape.kv_heads];
    const int64_t head = index % shape.kv_heads;
    auto& kept = per_thread<std::optional<KvLayer>>([] {});
    KvLayer& layer = kept && kept->capacity() >= length && kept->keys.shape()[2] == size
                         ? *kept
                         : kept.emplace(DType::kF32, 1, size, round_up(length, kSegment));
    for (int64_t i = 0; i < length; ++i)
      layer.store(0, i, texts.keys.row(first + i) + head * size,
                  texts.values.row(first + i) + head * size);
    kernels.attend(
        {.shape = shape,
         .rows = {&layer, first, length, 0},
         .kv_head = 0,
         .queries = texts.queries.data() + head * group * size,
         .output = output.data() + head * group * size,
         .distance_bias = texts.distance_bias ? texts.distance_bias.row(head * group) : nullptr,
         .reach = texts.distance_bias.columns() / 2});
  });
}

}  // namespace ingot::cpu
