#include "runtime/cuda/kernels/attention.h"
#include "runtime/cuda/kernels/cache.cuh"

namespace ingot::cuda {
namespace {

// Of one query over some positions. Weights are 2^(score - largest).
struct Softmax {
  float largest = -INFINITY;
  float total = 0;
};

// Before its window starts, a query has no score at all.
__device__ inline float shift_of(float largest) { return largest == -INFINITY ? 0 : largest; }

// Takes one more tile into a query's softmax. Each of its sums then becomes merge(sum, the tile's).
struct Merge {
  float kept;
  float added;

  __device__ static Merge into(Softmax& so_far, const Softmax& tile) {
    const float largest = fmaxf(so_far.largest, tile.largest);
    const Merge merge = {power_of_two(so_far.largest - shift_of(largest)),
                         power_of_two(tile.largest - shift_of(largest))};
    so_far = {largest, merge(so_far.total, tile.total)};
    return merge;
  }
  __device__ float operator()(float so_far, float tile) const {
    return fmaf(so_far, kept, tile * added);
  }
};

// The start of the first tile that the query at `position` sees.
__device__ inline int first_tile_seen(const Attention& a, int position) {
  return std::max(position + 1 - a.window, 0) / kKeyTile * kKeyTile;
}

// One of a block's queries.
struct Slot {
  int row;  // In the sequence. Past its last, the slot is empty.
  int head;

  __device__ Slot(const Attention& a, int key_head, int index) {
    const int group = a.heads / a.kv_heads;
    row = index / group;
    head = key_head * group + index % group;
  }
  __device__ int64_t offset(const Attention& a, const CachedSequence& sequence) const {
    return (int64_t{sequence.first_row + row} * a.heads + head) * a.head_size;
  }
};

// Four elements of a query from `first` on, rotated; zeros past its end.
__device__ inline Quad rotated_quad(const Attention& a, const float* query, const float* rotation,
                                    int first) {
  Quad x;
  const int half = a.rotated_size / 2;
  if (rotation != nullptr && half % 4 != 0) {
#pragma unroll
    for (int i = 0; i < 4; ++i)
      x[i] = first + i < a.head_size ? rotated(query, a.rotated_size, rotation, first + i) : 0;
    return x;
  }
  x = Quad::load(query, first, a.head_size);
  if (rotation == nullptr || first >= a.rotated_size) return x;
  const int pair = first < half ? first : first - half;
  const Quad other = Quad::load(query, first < half ? first + half : pair, a.head_size);
  const Quad cosines = Quad::load(rotation, pair, half);
  const Quad sines = Quad::load(rotation + half, pair, half);
#pragma unroll
  for (int i = 0; i < 4; ++i)
    x[i] = x[i] * cosines[i] + other[i] * (first < half ? -sines[i] : sines[i]);
  return x;
}

template <int kSlots, int kSize>
struct Queries {
  SharedTile<kSlots, kSize> tile;

  // Only the first `count` slots are read. The others give sums that nobody keeps.
  template <int kThreads>
  __device__ void load(const Attention& a, const CachedSequence& sequence, int key_head,
                       int first_slot, int count, int piece = 0) {
    const int column = thread_index() * 4 % kSize;
    INGOT_UNROLL(kThreads / kAttentionThreads)
    for (int index = thread_index() * 4 / kSize; index < count; index += kThreads * 4 / kSize) {
      const Slot slot(a, key_head, first_slot + index);
      const float* rotation =
          a.rotations == nullptr
              ? nullptr
              : a.rotations + int64_t{sequence.first_row + slot.row} * a.rotated_size;
      writable_at<Quad::Pairs>(&tile.values[index][column]) =
          rotated_quad(a, a.queries + slot.offset(a, sequence), rotation, piece + column)
              .to_pairs(DType::kF16);
    }
  }

  // Of the 16 queries from that one on.
  __device__ void add_scores(int first_slot, const SharedTile<kSize, kKeyTile>& keys,
                             Scores& scores) const {
#pragma unroll
    for (int element = 0; element < kSize; element += 16) {
      uint32_t left[4];
      tile.load_left(first_slot, element, left);
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        uint32_t right[4];
        keys.load_right(element, 16 * half, right);
        mma_f16(scores.values[2 * half], left, right[0], right[1]);
        mma_f16(scores.values[2 * half + 1], left, right[2], right[3]);
      }
    }
  }
};

template <int kSize>
struct CachedTile {
  SharedTile<kSize, kKeyTile> keys;
  SharedTile<kKeyTile, kSize> values;
};

// The weights of 16 queries over one tile. A lane has two of the queries, which see the `window`
// positions before the tile's visible[0] and visible[1].
class TileWeights {
 public:
  __device__ TileWeights(Scores scores, float scale, const int (&visible)[2], int window) {
    if (std::min(visible[0], visible[1]) < kKeyTile || std::max(visible[0], visible[1]) > window) {
      scores.for_each([&](float& score, int query, int position) {
        if (static_cast<unsigned>(visible[query] - 1 - position) >= static_cast<unsigned>(window))
          score = -INFINITY;
      });
    }
    scores.for_each([&](float score, int query, int /*position*/) {
      softmax[query].largest = fmaxf(softmax[query].largest, score);
    });
    for (Softmax& each : softmax) each.largest = reduce_lanes(each.largest, Largest(), 4) * scale;
    // Unfused, so that the best weight is 1 however large the scores are.
    scores.for_each([&](float& score, int query, int /*position*/) {
      score = power_of_two(score * scale - shift_of(softmax[query].largest));
      softmax[query].total += score;
    });
    for (Softmax& each : softmax) each.total = reduce_lanes(each.total, Sum(), 4);
    scores.to_left(DType::kF16, 0, weights_[0]);
    scores.to_left(DType::kF16, 1, weights_[1]);
  }

  // The weighted sums of 16 elements of the values, as two results of 16 x 8.
  template <int kSize>
  __device__ void weigh(const SharedTile<kKeyTile, kSize>& tile, int first_element,
                        float (&sums)[2][4]) const {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      uint32_t values[4];
      tile.load_right(16 * half, first_element, values);
      mma_f16(sums[0], weights_[half], values[0], values[1]);
      mma_f16(sums[1], weights_[half], values[2], values[3]);
    }
  }

  Softmax softmax[2];

 private:
  uint32_t weights_[2][4];
};

template <int kLargest>
__global__ __launch_bounds__(2 * kWarpSize) void store_in_cache(INGOT_ARGUMENTS(Attention) a) {
  follow_earlier_kernels();
  const CachedSequence sequence = a.sequences[blockIdx.z];
  if (static_cast<int>(blockIdx.x) < sequence.rows)
    CachedHead(a, sequence, blockIdx.y).store<kLargest>(blockIdx.x);
}

// One tile is read while the next lands in the other, unless a head comes in pieces.
template <int kSize>
struct RowsMemory {
  Queries<kRowsQuerySlots, kSize> queries;
  CachedTile<kSize> tiles[2];
  // These are here since registers are short.
  CachedSequence sequence;
  int ends[kRowsQuerySlots];  // Of the positions that each query sees.
};

// On a processor. Before sm_90, heads of 128 need more registers than two blocks leave.
constexpr int rows_blocks(int size, bool in_pieces) {
  return in_pieces || (size == kHeadPiece && !kIsHopperOrLater) ? 1 : 2;
}

template <int kSize, bool kInPieces>
__global__ __launch_bounds__(kRowsThreads, rows_blocks(kSize, kInPieces)) void attend_rows(
    INGOT_ARGUMENTS(Attention) a) {
  auto& [queries, tiles, sequence, ends] = writable_at<RowsMemory<kSize>>(dynamic_shared_memory());
  if (thread_index() == 0) sequence = a.sequences[blockIdx.z];
  __syncthreads();
  follow_earlier_kernels();
  const int pieces = kInPieces ? pieces_of_head(a.head_size) : 1;
  const int key_head = static_cast<int>(blockIdx.x) / pieces;
  const int own_piece = static_cast<int>(blockIdx.x) % pieces * kSize;
  // The last rows take longest, so they start first.
  const int first_slot = static_cast<int>(gridDim.y - 1 - blockIdx.y) * kRowsQuerySlots;
  const int count =
      std::min(int{kRowsQuerySlots}, sequence.rows * (a.heads / a.kv_heads) - first_slot);
  if (count <= 0) return;
  const auto slot_at = [&](int offset) { return Slot(a, key_head, first_slot + offset); };
  const auto position_at = [&](int offset) {
    return sequence.first_position + slot_at(offset).row;
  };
  const int own = 16 * warp_index() + lane_index() / 4;
  if (thread_index() < kRowsQuerySlots) ends[thread_index()] = position_at(thread_index()) + 1;
  const int begin = first_tile_seen(a, position_at(0));
  const int end = position_at(count - 1) + 1;
  const float scale = score_scale(a.head_size);
  const CachedHead cache(a, sequence, key_head);
  const auto tile_at = [&](int first) -> CachedTile<kSize>& { return tiles[first / kKeyTile & 1]; };
  const auto load_tile = [&](int first) {
    cache.load_keys<kRowsThreads>(first, end, 0, tile_at(first).keys);
    cache.load_values<kRowsThreads>(first, end, 0, tile_at(first).values);
  };
  if (!kInPieces) {
    load_tile(begin);
    queries.template load<kRowsThreads>(a, sequence, key_head, first_slot, count);
  }

  Softmax softmax[2];
  float sums[kSize / 8][4] = {};
  for (int first = begin; first < end; first += kKeyTile) {
    CachedTile<kSize>& tile = tile_at(first);
    Scores scores;
    for (int piece = 0; piece < pieces * kSize; piece += kSize) {
      if (kInPieces) {
        __syncthreads();
        cache.load_keys<kRowsThreads>(first, end, piece, tile.keys);
        if (piece == own_piece) cache.load_values<kRowsThreads>(first, end, piece, tile.values);
        queries.template load<kRowsThreads>(a, sequence, key_head, first_slot, count, piece);
      }
      finish_loads();
      if (!kInPieces && first + kKeyTile < end) load_tile(first + kKeyTile);
      queries.add_scores(16 * warp_index(), tile.keys, scores);
    }
    const TileWeights weights(scores, scale, {ends[own] - first, ends[own + 8] - first}, a.window);
    const Merge merges[2] = {Merge::into(softmax[0], weights.softmax[0]),
                             Merge::into(softmax[1], weights.softmax[1])};
#pragma unroll
    for (int element = 0; element < kSize; element += 16) {
      float added[2][4] = {};
      weights.weigh(tile.values, element, added);
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        float& sum = sums[element / 8 + i / 4][i % 4];
        sum = merges[i % 4 / 2](sum, added[i / 4][i % 4]);
      }
    }
  }
#pragma unroll
  for (int query = 0; query < 2; ++query) {
    const Slot slot = slot_at(own + 8 * query);
    if (slot.row >= sequence.rows) continue;
    float* output = a.output + slot.offset(a, sequence);
    const float inverse = 1 / softmax[query].total;
#pragma unroll
    for (int i = 0; i < kSize / 4; ++i) {
      const int element = own_piece + i / 2 * 8 + lane_index() % 4 * 2 + i % 2;
      if (element < a.head_size) output[element] = sums[i / 2][2 * query + i % 2] * inverse;
    }
  }
}

__device__ inline float* partial_of(const Attention& a, int head, int tile) {
  return a.partials + ((int64_t{blockIdx.z} * a.heads + head) * a.tiles + tile) * (a.head_size + 2);
}

// Each warp takes a quarter of the piece's elements, for the 16 queries from `first_slot` on.
template <int kSize>
__device__ void store_partials(const Attention& a, const TileWeights& weights,
                               const SharedTile<kKeyTile, kSize>& values, int first_slot,
                               int piece) {
  const int group = a.heads / a.kv_heads;
#pragma unroll
  for (int part = 0; part < kSize / 64; ++part) {
    const int first_element = piece + 64 * part + 16 * warp_index();
    float sums[2][4] = {};
    weights.weigh(values, first_element - piece, sums);
#pragma unroll
    for (int query = 0; query < 2; ++query) {
      const int slot = first_slot + lane_index() / 4 + 8 * query;
      if (slot >= group) continue;
      float* partial = partial_of(a, static_cast<int>(blockIdx.y) * group + slot, blockIdx.x);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const int element = first_element + i / 2 * 8 + lane_index() % 4 * 2 + i % 2;
        if (element < a.head_size) partial[element] = sums[i / 2][2 * query + i % 2];
      }
      if (first_element != 0 || lane_index() % 4 != 0) continue;
      partial[a.head_size] = weights.softmax[query].largest;
      partial[a.head_size + 1] = weights.softmax[query].total;
    }
  }
}

// Every warp finds the weights. One block goes through all of a head's pieces.
template <int kSize, bool kInPieces>
__global__ __launch_bounds__(kAttentionThreads,
                             kInPieces ? 2 : 4) void attend_tiles(INGOT_ARGUMENTS(Attention) a) {
  __shared__ Queries<kQuerySlots, kSize> queries;
  __shared__ CachedTile<kSize> tile;
  let_next_kernel_start();
  const CachedSequence sequence = a.sequences[blockIdx.z];
  const CachedHead cache(a, sequence, blockIdx.y);
  const int first =
      first_tile_seen(a, sequence.first_position) + static_cast<int>(blockIdx.x) * kKeyTile;
  const int visible = sequence.first_position + 1 - first;
  if (visible > 0) cache.prefetch_tile(first);
  wait_for_earlier_kernels();
  if (visible <= 0) return;
  const int group = a.heads / a.kv_heads;
  const bool is_last = visible <= kKeyTile;
  const auto weights_of = [&](const Scores& scores) {
    return TileWeights(scores, score_scale(a.head_size), {visible, visible}, a.window);
  };
  if constexpr (kInPieces) {
    if (is_last) cache.store<kLargestHead>(0);
    for (int first_slot = 0; first_slot < group; first_slot += 16) {
      Scores scores;
      for (int piece = 0; piece < a.head_size; piece += kSize) {
        __syncthreads();
        cache.load_keys<kAttentionThreads>(first, first + visible, piece, tile.keys);
        queries.template load<kAttentionThreads>(a, sequence, blockIdx.y, 0, group, piece);
        finish_loads();
        queries.add_scores(first_slot, tile.keys, scores);
      }
      const TileWeights weights = weights_of(scores);
      for (int piece = 0; piece < a.head_size; piece += kSize) {
        __syncthreads();
        cache.load_values<kAttentionThreads>(first, first + visible, piece, tile.values);
        finish_loads();
        store_partials(a, weights, tile.values, first_slot, piece);
      }
    }
  } else {
    // The new key and value go straight into the tile, so that all loads are in flight together.
    if (is_last) cache.prefetch_first_row();
    cache.load_keys<kAttentionThreads>(first, sequence.first_position, 0, tile.keys);
    cache.load_values<kAttentionThreads>(first, sequence.first_position, 0, tile.values);
    queries.template load<kAttentionThreads>(a, sequence, blockIdx.y, 0, group);
    finish_loads();
    if (is_last) {
      const auto stored = cache.store<kSize>(0);
#pragma unroll
      for (int i = 0; i < kSize / kWarpSize; ++i) {
        const int element = i * kWarpSize + lane_index();
        if (warp_index() == 0) tile.keys.values[element][visible - 1] = stored[i];
        if (warp_index() == 1) tile.values.values[visible - 1][element] = stored[i];
      }
      __syncthreads();
    }
    INGOT_UNROLL(1)
    for (int first_slot = 0; first_slot < group; first_slot += 16) {
      Scores scores;
      queries.add_scores(first_slot, tile.keys, scores);
      store_partials(a, weights_of(scores), tile.values, first_slot, 0);
    }
  }
}

// The partial results of up to 32 tiles. A lane has one tile's softmax, and one element's sum in
// every tile.
class TileRun {
 public:
  __device__ void load(const Attention& a, int first, int end, int element) {
    count_ = end - first;
    if (count_ <= 0) return;
    const float* partials = partial_of(a, blockIdx.y, first);
    const int stride = a.head_size + 2;
    const float* own = partials + std::min(lane_index(), count_ - 1) * stride + a.head_size;
    softmax_ = {own[0], own[1]};
#pragma unroll
    for (int i = 0; i < kWarpSize; ++i) {
      if (i % 4 == 0 && i >= count_) break;
      sums_[i] = partials[std::min(i, count_ - 1) * stride + element];
    }
  }

  // The largest score before each tile is the same in any order. So the lanes find the tiles'
  // factors at once, and only the sums go one tile after another.
  __device__ void merge_into(Softmax& softmax, float& sum) const {
    float largest = fmaxf(softmax.largest, softmax_.largest);
#pragma unroll
    for (int step = 1; step < kWarpSize; step *= 2)
      largest = fmaxf(largest, __shfl_up_sync(kAllLanes, largest, step));
    const float earlier = __shfl_up_sync(kAllLanes, largest, 1);
    Softmax before = {lane_index() == 0 ? softmax.largest : earlier};
    const Merge own = Merge::into(before, softmax_);
#pragma unroll
    for (int i = 0; i < kWarpSize; ++i) {
      if (i % 4 == 0 && i >= count_) break;
      const Merge merge = {__shfl_sync(kAllLanes, own.kept, i),
                           __shfl_sync(kAllLanes, own.added, i)};
      const float total = __shfl_sync(kAllLanes, softmax_.total, i);
      if (i < count_) sum = merge(sum, sums_[i]), softmax.total = merge(softmax.total, total);
    }
    softmax.largest = __shfl_sync(kAllLanes, largest, kWarpSize - 1);
  }

 private:
  int count_ = 0;
  Softmax softmax_;
  float sums_[kWarpSize] = {};
};

// The warps take runs of tiles in turn. Each loads its next while the others merge theirs.
__global__ __launch_bounds__(kMostMergingThreads,
                             1) void merge_tiles(INGOT_ARGUMENTS(Attention) a) {
  __shared__ float handed_on[3][kWarpSize];
  let_next_kernel_start();
  const CachedSequence sequence = a.sequences[blockIdx.z];
  const int count =
      (sequence.first_position - first_tile_seen(a, sequence.first_position)) / kKeyTile + 1;
  wait_for_earlier_kernels();
  const int lane = lane_index();
  const int element = static_cast<int>(blockIdx.x) * kWarpSize + lane;
  TileRun run;
  INGOT_UNROLL(1)
  for (int turn = -1; turn * kWarpSize < count; ++turn) {
    const bool merges = turn >= 0 && (turn & (warp_count() - 1)) == warp_index();
    if (merges) {
      Softmax softmax;
      float sum = 0;
      if (turn > 0) softmax = {handed_on[0][lane], handed_on[1][lane]}, sum = handed_on[2][lane];
      run.merge_into(softmax, sum);
      handed_on[0][lane] = softmax.largest, handed_on[1][lane] = softmax.total;
      handed_on[2][lane] = sum;
      if ((turn + 1) * kWarpSize >= count && element < a.head_size) {
        a.output[(int64_t{sequence.first_row} * a.heads + blockIdx.y) * a.head_size + element] =
            sum * (1 / softmax.total);
      }
    }
    if (turn >= 0) __syncthreads();
    if (turn < 0 || merges) {
      run.load(a, (merges ? turn + warp_count() : warp_index()) * kWarpSize, count,
               std::min(element, a.head_size - 1));
    }
  }
}

}  // namespace

Kernel<Attention> store_in_cache_kernel(int head_size) {
  return kernel_of<Attention>(head_size <= kHeadPiece ? store_in_cache<kHeadPiece>
                                                      : store_in_cache<kLargestHead>);
}

int attend_rows_shared_bytes(int head_size) {
  return head_size <= 64 ? sizeof(RowsMemory<64>) : sizeof(RowsMemory<kHeadPiece>);
}

Kernel<Attention> attend_rows_kernel(int head_size) {
  return kernel_of<Attention>(head_size <= 64           ? attend_rows<64, false>
                              : head_size <= kHeadPiece ? attend_rows<kHeadPiece, false>
                                                        : attend_rows<kHeadPiece, true>);
}

Kernel<Attention> attend_tiles_kernel(int head_size) {
  return kernel_of<Attention>(head_size <= 64           ? attend_tiles<64, false>
                              : head_size <= kHeadPiece ? attend_tiles<kHeadPiece, false>
                                                        : attend_tiles<kHeadPiece, true>);
}

Kernel<Attention> merge_tiles_kernel() { return kernel_of<Attention>(merge_tiles); }

}  // namespace ingot::cuda
