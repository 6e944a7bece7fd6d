#include "runtime/cuda/attention.h"

#include <algorithm>
#include <bit>
#include <vector>

#include "runtime/cuda/kernels/attention.h"
#include "runtime/cuda/operands.h"

namespace ingot::cuda {
namespace {

static_assert(kKeyTile == KvLayer::kTile);
constexpr int64_t kMostSequences = 65535;                         // The limit of grid.z.
constexpr int64_t kMostSlots = int64_t{65535} * kRowsQuerySlots;  // And of grid.y.

CachedSequence describe(const Gpu& gpu, const SequenceRows& sequence) {
  const KvLayer& cache = *sequence.cache;
  require(cache.keys.device() == &gpu, "attention: a cache must be on the back end's device");
  return {cache.keys.address(),
          cache.values.address(),
          static_cast<float*>(cache.key_scales.address()),
          static_cast<float*>(cache.value_scales.address()),
          static_cast<int>(cache.capacity()),
          static_cast<int>(sequence.first_row),
          static_cast<int>(sequence.rows),
          static_cast<int>(sequence.first_position),
          cache.keys.dtype()};
}

}  // namespace

void check_heads(const AttentionShape& shape) {
  if (shape.head_size > kLargestHead) {
    fail(ErrorCode::kUnsupported, "attention on a GPU takes heads of up to {} values, not {}",
         kLargestHead, shape.head_size);
  }
}

int window_of(const AttentionShape& shape) {
  return shape.window > 0 && shape.window < INT32_MAX ? static_cast<int>(shape.window) : INT32_MAX;
}

void attention(Gpu& gpu, const Tensor& rotations, const AttentionShape& shape,
               const Tensor& queries, const Tensor& keys, const Tensor& values,
               std::span<const SequenceRows> sequences, Tensor& output) {
  check_heads(shape);
  const int64_t count = std::ssize(sequences);
  require(count <= kMostSequences, "a GPU takes up to {} sequences at once, not {}", kMostSequences,
          count);
  std::vector<CachedSequence> described;
  int64_t most_rows = 0;
  int64_t longest = 0;
  for (const SequenceRows& sequence : sequences) {
    if (sequence.rows > 0) described.push_back(describe(gpu, sequence));
    most_rows = std::max(most_rows, sequence.rows);
    longest = std::max(longest, sequence.first_position + sequence.rows);
  }
  if (described.empty()) return;
  const int64_t active = std::ssize(described);
  const int64_t group = shape.heads / shape.kv_heads;
  require(most_rows * group <= kMostSlots,
          "a GPU takes chunks of up to {} tokens of this model, not {}", kMostSlots / group,
          most_rows);
  const int size = static_cast<int>(shape.head_size);
  Operands::of(gpu, [&](Operands& operands) {
    // Rows of the output that belong to no sequence stay as they are.
    Attention a = {static_cast<int>(shape.heads),
                   static_cast<int>(shape.kv_heads),
                   size,
                   window_of(shape),
                   gpu.constants<CachedSequence>(described),
                   operands.in(rotations),
                   rotations ? static_cast<int>(rotations.columns()) : 0,
                   operands.in(queries),
                   operands.in(keys),
                   operands.in(values),
                   operands.in_out(output)};
    if (most_rows > 1 || group > kQuerySlots) {
      gpu.launch(store_in_cache_kernel(size),
                 {{most_rows, shape.kv_heads, active}, int64_t{2} * kWarpSize}, a);
      gpu.launch(attend_rows_kernel(size),
                 {{shape.kv_heads * pieces_of_head(size),
                   ceil_div(most_rows * group, kRowsQuerySlots), active},
                  kRowsThreads,
                  attend_rows_shared_bytes(size)},
                 a);
      return;
    }
    // A window may start anywhere in its first tile.
    const int64_t seen = std::min(longest, int64_t{a.window} + kKeyTile - 1);
    // The grid doubles now and then, so that most steps repeat the graph of the one before.
    a.tiles =
        static_cast<int>(std::bit_ceil<uint64_t>(std::max<int64_t>(ceil_div(seen, kKeyTile), 8)));
    a.partials = operands.scratch(active * shape.heads * a.tiles * (size + 2));
    gpu.launch(attend_tiles_kernel(size), {{a.tiles, shape.kv_heads, active}, kAttentionThreads},
               a);
    gpu.launch(merge_tiles_kernel(),
               {{ceil_div(size, kWarpSize), shape.heads, active},
                std::clamp(a.tiles, kWarpSize, kMostMergingThreads)},
               a);
  });
}

}  // namespace ingot::cuda
