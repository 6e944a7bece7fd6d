#include "runtime/cuda/kernels/attention.h"
#include "runtime/cuda/kernels/cache.cuh"

namespace ingot::cuda {
namespace {

// Of one query over some positions. Weights are 2^(score - largest).
struct Softmax {
  float largest = -INFINITY;
  float total = 0;
};

// Takes one more tile into a query's softmax, and then each of that tile's weighted sums into its
// own.
class Merge {
 public:
  __device__ Merge(Softmax& so_far, const Softmax& tile) {
    const float largest = fmaxf(so_far.largest, tile.largest);
    // Before its window starts, a query has no score at all.
    const float shift = largest == -INFINITY ? 0 : largest;
    kept_ = exp2f(so_far.largest - shift);
    added_ = exp2f(tile.largest - shift);
    so_far = {largest, (*this)(so_far.total, tile.total)};
  }
  __device__ float operator()(float so_far, float tile) const {
    return fmaf(so_far, kept_, tile * added_);
  }

 private:
  float kept_;
  float added_;
};

// The start of the first tile that the query at `position` sees.
__device__ inline int first_tile_seen(const Attention& a, int position) {
  return std::max(position + 1 - a.window, 0) / kKeyTile * kKeyTile;
}

// One of a block's queries.
struct Slot {
  int row;  // In the sequence. Past its last, the slot is empty.
  int head;

  __device__ Slot(const Attention& a, int index) {
    const int group = a.heads / a.kv_heads;
    row = index / group;
    head = static_cast<int>(blockIdx.y) * group + index % group;
  }
  __device__ int64_t offset(const Attention& a, const CachedSequence& sequence) const {
    return (int64_t{sequence.first_row + row} * a.heads + head) * a.head_size;
  }
};

template <int kSize>
struct Tiles {
  SharedTile<kQuerySlots, kSize> queries;
  SharedTile<kSize, kKeyTile> keys;
  SharedTile<kKeyTile, kSize> values;

  // Only the first `count` slots are read. The others give sums that nobody keeps.
  __device__ void load_queries(const Attention& a, const CachedSequence& sequence, int first_slot,
                               int count, int piece = 0) {
    constexpr int kAtOnce = kAttentionThreads * 4 / kSize;
    const int column = thread_index() * 4 % kSize;
    const int first = piece + column;
#pragma unroll 2
    for (int index = thread_index() * 4 / kSize; index < count; index += kAtOnce) {
      const Slot slot(a, first_slot + index);
      const float* query = a.queries + slot.offset(a, sequence);
      Quad x = Quad::load(query, first, a.head_size);
      if (a.rotations != nullptr) {
        const float* rotation =
            a.rotations + int64_t{sequence.first_row + slot.row} * a.rotated_size;
#pragma unroll
        for (int i = 0; i < 4; ++i)
          x[i] = first + i < a.head_size ? rotated(query, a.rotated_size, rotation, first + i) : 0;
      }
      writable_at<Quad::Pairs>(&queries.values[index][column]) = x.to_pairs(DType::kF16);
    }
  }

  // Of the 16 queries from that one on.
  __device__ void add_scores(int first_slot, Scores& scores) const {
#pragma unroll
    for (int element = 0; element < kSize; element += 16) {
      uint32_t left[4];
      queries.load_left(first_slot, element, left);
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

// The weights of 16 queries over one tile. A lane has two of the queries, which see the `window`
// positions before the tile's visible[0] and visible[1].
template <int kSize>
class TileWeights {
 public:
  __device__ TileWeights(const Tiles<kSize>& tiles, Scores scores, float scale,
                         const int (&visible)[2], int window)
      : tiles_(tiles) {
    const auto sees = [&](int query, int position) {
      return static_cast<unsigned>(visible[query] - 1 - position) < static_cast<unsigned>(window);
    };
    scores.for_each([&](float& score, int query, int position) {
      score *= scale;
      if (sees(query, position)) softmax[query].largest = fmaxf(softmax[query].largest, score);
    });
    for (Softmax& each : softmax) each.largest = reduce_lanes(each.largest, Largest(), 4);
    scores.for_each([&](float& score, int query, int position) {
      score = sees(query, position) ? exp2f(score - softmax[query].largest) : 0;
      softmax[query].total += score;
    });
    for (Softmax& each : softmax) each.total = reduce_lanes(each.total, Sum(), 4);
    scores.to_left(DType::kF16, 0, weights_[0]);
    scores.to_left(DType::kF16, 1, weights_[1]);
  }

  // The weighted sums of 16 elements of the values, as two results of 16 x 8.
  __device__ void weigh(int first_element, float (&sums)[2][4]) const {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      uint32_t values[4];
      tiles_.values.load_right(16 * half, first_element, values);
      mma_f16(sums[0], weights_[half], values[0], values[1]);
      mma_f16(sums[1], weights_[half], values[2], values[3]);
    }
  }

  Softmax softmax[2];

 private:
  const Tiles<kSize>& tiles_;
  uint32_t weights_[2][4];
};

__global__ __launch_bounds__(kAttentionThreads,
                             4) void store_in_cache(INGOT_ARGUMENTS(Attention) a) {
  follow_earlier_kernels();
  const CachedSequence sequence = a.sequences[blockIdx.z];
  if (static_cast<int>(blockIdx.x) < sequence.rows)
    CachedHead(a, sequence, blockIdx.y).store<kLargestHead>(blockIdx.x);
}

template <int kSize, bool kInPieces>
__global__ __launch_bounds__(kAttentionThreads,
                             kSize == 64 ? 3 : 2) void attend_rows(INGOT_ARGUMENTS(Attention) a) {
  __shared__ Tiles<kSize> tiles;
  follow_earlier_kernels();
  const CachedSequence sequence = a.sequences[blockIdx.z];
  const int pieces = kInPieces ? pieces_of_head(a.head_size) : 1;
  const int own_piece = static_cast<int>(blockIdx.x) % pieces * kSize;
  // The last rows take longest, so they start first.
  const int first_slot = static_cast<int>(gridDim.x - 1 - blockIdx.x) / pieces * kQuerySlots;
  const int count = std::min(int{kQuerySlots}, sequence.rows * (a.heads / a.kv_heads) - first_slot);
  if (count <= 0) return;
  if (!kInPieces) tiles.load_queries(a, sequence, first_slot, count);
  const int own = 16 * warp_index() + lane_index() / 4;
  const Slot slots[2] = {{a, first_slot + own}, {a, first_slot + own + 8}};
  const int begin = first_tile_seen(a, sequence.first_position + Slot(a, first_slot).row);
  const int end = sequence.first_position + Slot(a, first_slot + count - 1).row + 1;
  const float scale = score_scale(a.head_size);

  Softmax softmax[2];
  float sums[kSize / 8][4] = {};
  for (int first = begin; first < end; first += kKeyTile) {
    const CachedHead cache(a, sequence, blockIdx.y);
    Scores scores;
    for (int piece = 0; piece < pieces * kSize; piece += kSize) {
      __syncthreads();
      if (kInPieces) tiles.load_queries(a, sequence, first_slot, count, piece);
      cache.load_keys(first, end, piece, tiles.keys);
      if (piece == own_piece) cache.load_values(first, end, piece, tiles.values);
      __syncthreads();
      tiles.add_scores(16 * warp_index(), scores);
    }
    const int before = sequence.first_position + 1 - first;
    const TileWeights<kSize> weights(tiles, scores, scale,
                                     {before + slots[0].row, before + slots[1].row}, a.window);
    const Merge merges[2] = {{softmax[0], weights.softmax[0]}, {softmax[1], weights.softmax[1]}};
#pragma unroll
    for (int element = 0; element < kSize; element += 16) {
      float added[2][4] = {};
      weights.weigh(element, added);
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        float& sum = sums[element / 8 + i / 4][i % 4];
        sum = merges[i % 4 / 2](sum, added[i / 4][i % 4]);
      }
    }
  }
#pragma unroll
  for (int query = 0; query < 2; ++query) {
    if (slots[query].row >= sequence.rows) continue;
    float* output = a.output + slots[query].offset(a, sequence);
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
__device__ void store_partials(const Attention& a, const TileWeights<kSize>& weights,
                               int first_slot, int piece) {
  const int group = a.heads / a.kv_heads;
#pragma unroll
  for (int part = 0; part < kSize / 64; ++part) {
    const int first_element = piece + 64 * part + 16 * warp_index();
    float sums[2][4] = {};
    weights.weigh(first_element - piece, sums);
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
                             kInPieces ? 2 : 3) void attend_tiles(INGOT_ARGUMENTS(Attention) a) {
  __shared__ Tiles<kSize> tiles;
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
  const int size = kInPieces ? a.head_size : kSize;
  if (visible <= kKeyTile) cache.store<kInPieces ? kLargestHead : kSize>(0);
  for (int first_slot = 0; first_slot < group; first_slot += 16) {
    Scores scores;
    for (int piece = 0; piece < size; piece += kSize) {
      if (kInPieces || first_slot == 0) {
        if (kInPieces) __syncthreads();
        tiles.load_queries(a, sequence, 0, group, piece);
        __syncthreads();
        cache.load_keys(first, first + visible, piece, tiles.keys);
        if (!kInPieces) cache.load_values(first, first + visible, 0, tiles.values);
        __syncthreads();
      }
      tiles.add_scores(first_slot, scores);
    }
    const TileWeights<kSize> weights(tiles, scores, score_scale(a.head_size), {visible, visible},
                                     a.window);
    for (int piece = 0; piece < size; piece += kSize) {
      if (kInPieces) {
        __syncthreads();
        cache.load_values(first, first + visible, piece, tiles.values);
        __syncthreads();
      }
      store_partials(a, weights, first_slot, piece);
    }
  }
}

__global__ __launch_bounds__(kAttentionThreads) void merge_tiles(INGOT_ARGUMENTS(Attention) a) {
  static_assert(kHeadPiece == kAttentionThreads);
  constexpr int kAtOnce = 16;  // Tiles whose loads are in flight together.
  let_next_kernel_start();
  const CachedSequence sequence = a.sequences[blockIdx.z];
  const int count =
      (sequence.first_position - first_tile_seen(a, sequence.first_position)) / kKeyTile + 1;
  wait_for_earlier_kernels();
  const int element = static_cast<int>(blockIdx.x) * kHeadPiece + thread_index();
  if (element >= a.head_size) return;
  Softmax softmax;
  float sum = 0;
  for (int first = 0; first < count; first += kAtOnce) {
    Softmax softmaxes[kAtOnce];
    float sums[kAtOnce];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      if (first + i >= count) break;
      const float* partial = partial_of(a, blockIdx.y, first + i);
      softmaxes[i] = {partial[a.head_size], partial[a.head_size + 1]};
      sums[i] = partial[element];
    }
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      if (first + i >= count) break;
      sum = Merge(softmax, softmaxes[i])(sum, sums[i]);
    }
  }
  a.output[(int64_t{sequence.first_row} * a.heads + blockIdx.y) * a.head_size + element] =
      sum * (1 / softmax.total);
}

}  // namespace

Kernel<Attention> store_in_cache_kernel() { return kernel_of<Attention>(store_in_cache); }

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
