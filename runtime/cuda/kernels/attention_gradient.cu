#include <cfloat>

#include "runtime/cuda/kernels/attention_gradient.h"
#include "runtime/cuda/kernels/fragments.cuh"

namespace ingot::cuda {
namespace {

// The rows of this block's sequence.
struct Sequence {
  int first_row;
  int length;
};

__device__ inline Sequence sequence_of(const AttentionGradient& a) {
  const int first_row = at<int32_t>(a.first_rows + blockIdx.z);
  return {first_row, at<int32_t>(a.first_rows + blockIdx.z + 1) - first_row};
}

// One head of that sequence, in a matrix with `heads` of them in each row.
struct Head {
  const AttentionGradient& a;
  Sequence sequence;
  int heads;
  int index;

  __device__ int64_t position(int row) const {
    return (int64_t{sequence.first_row} + row) * heads + index;
  }

  // Starts to fill the tile from the element `piece` on, with zeros past the sequence's end.
  template <int kRows, int kSize>
  __device__ void load(const uint16_t* matrix, int first_row, int piece,
                       SharedTile<kRows, kSize>& tile) const {
    const uint16_t* first = matrix + position(first_row) * a.head_size;
    const auto head_at = [&](int row, int column) {
      const bool exists = first_row + row < sequence.length && piece + column < a.head_size;
      return exists ? first + row * heads * a.head_size : nullptr;
    };
    if (a.head_size % kOctet == 0) {
      return tile.template start_filling<kAttentionThreads>([&](int row, int column) {
        const uint16_t* head = head_at(row, column);
        return head == nullptr ? nullptr : head + piece + column;
      });
    }
    tile.template fill<kAttentionThreads, 1>([&](int row, int column) {
      const uint16_t* head = head_at(row, column);
      if (head == nullptr) return Octet::Pairs();
      return Octet::load(DType::kBf16, head, piece + column, a.head_size).to_pairs(DType::kBf16);
    });
  }
};

__device__ inline bool sees(const AttentionGradient& a, int query, int key) {
  return static_cast<unsigned>(query - key) < static_cast<unsigned>(a.window);
}

// A block keeps two matrices of its own rows, and walks tiles of the two that they meet: queries
// and output gradients on one side, keys and values on the other. It reads one Met while the next
// lands in the other, unless a head comes in pieces.
template <int kSize>
struct Tiles {
  struct Met {
    SharedTile<kKeyTile, kSize> rows[2];
    float2 statistics[kKeyTile];
  };

  SharedTile<kGradientRows, kSize> own[2];
  Met met[2];

  // Adds the products of this warp's rows with the tile's, for one of the two pairs.
  __device__ void add_products(const Met& with, int pair, Scores& scores) const {
    INGOT_UNROLL(4)
    for (int element = 0; element < kSize; element += 16) {
      uint32_t left[4];
      own[pair].load_left(16 * warp_index(), element, left);
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        uint32_t right[4];
        with.rows[pair].load_right_transposed(16 * half, element, right);
        mma_bf16(scores.values[2 * half], left, right[0], right[1]);
        mma_bf16(scores.values[2 * half + 1], left, right[2], right[3]);
      }
    }
  }
};

// A warp's 16 rows of a gradient.
template <int kSize>
struct Gradient {
  float sums[kSize / 8][4] = {};

  __device__ void add(const Scores& weights, const SharedTile<kKeyTile, kSize>& rows) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      uint32_t left[4];
      weights.to_left(DType::kBf16, half, left);
#pragma unroll
      for (int element = 0; element < kSize; element += 16) {
        uint32_t right[4];
        rows.load_right(16 * half, element, right);
        mma_bf16(sums[element / 8], left, right[0], right[1]);
        mma_bf16(sums[element / 8 + 1], left, right[2], right[3]);
      }
    }
  }

  // `row` is the first of this lane's two.
  __device__ void store(const Head& head, int row, int piece, float factor, float* matrix) const {
#pragma unroll
    for (int second = 0; second < 2; ++second) {
      if (row + 8 * second >= head.sequence.length) continue;
      float* target = matrix + head.position(row + 8 * second) * head.a.head_size;
#pragma unroll
      for (int i = 0; i < kSize / 4; ++i) {
        const int element = piece + i / 2 * 8 + lane_index() % 4 * 2 + i % 2;
        if (element < head.a.head_size) target[element] = sums[i / 2][2 * second + i % 2] * factor;
      }
    }
  }
};

// Where a head's pieces start. A block walks them so as to end with its own, which then stays in
// the tiles.
template <int kSize, bool kInPieces>
struct Pieces {
  int count;

  __device__ explicit Pieces(int head_size) : count(kInPieces ? pieces_of_head(head_size) : 1) {}
  __device__ int at(int step) const {
    return (static_cast<int>(blockIdx.x) + step + 1) % count * kSize;
  }
  __device__ int own() const { return at(count - 1); }
};

template <int kSize, bool kInPieces>
__global__ __launch_bounds__(kAttentionThreads, kSize == 64 ? 3 : 1) void query_gradient(
    INGOT_ARGUMENTS(AttentionGradient) a) {
  auto& tiles = writable_at<Tiles<kSize>>(dynamic_shared_memory());
  follow_earlier_kernels();
  const Sequence sequence = sequence_of(a);
  const Head head = {a, sequence, a.heads, static_cast<int>(blockIdx.y)};
  const Head kv_head = {a, sequence, a.kv_heads, head.index / (a.heads / a.kv_heads)};
  const Pieces<kSize, kInPieces> pieces(a.head_size);
  // The last rows take longest, so they start first.
  const int first_row = static_cast<int>(gridDim.x - 1 - blockIdx.x) / pieces.count * kGradientRows;
  if (first_row >= sequence.length) return;
  const int row = first_row + 16 * warp_index() + lane_index() / 4;
  const float scale = score_scale(a.head_size);
  const auto load_own = [&](int piece) {
    head.load(a.queries, first_row, piece, tiles.own[0]);
    head.load(a.output_gradient, first_row, piece, tiles.own[1]);
  };
  if (!kInPieces) load_own(0);
  const auto load_met = [&](int first, int piece) {
    auto& met = tiles.met[first / kKeyTile & 1];
    kv_head.load(a.keys, first, piece, met.rows[0]);
    kv_head.load(a.values, first, piece, met.rows[1]);
  };
  // Calls visit(scores as exponents, the weights' gradients, the keys) for each tile of keys.
  const auto for_tiles = [&](const auto& visit) {
    const int begin = std::max(first_row + 1 - a.window, 0) / kKeyTile * kKeyTile;
    const int end = std::min(first_row + kGradientRows, sequence.length);
    __syncthreads();
    if (!kInPieces) load_met(begin, 0);
    for (int first = begin; first < end; first += kKeyTile) {
      const auto& met = tiles.met[first / kKeyTile & 1];
      Scores scores;
      Scores slopes;
      for (int step = 0; step < pieces.count; ++step) {
        if (kInPieces) __syncthreads(), load_own(pieces.at(step)), load_met(first, pieces.at(step));
        finish_loads();
        if (!kInPieces && first + kKeyTile < end) load_met(first + kKeyTile, 0);
        tiles.add_products(met, 0, scores);
        tiles.add_products(met, 1, slopes);
      }
      scores.for_each([&](float& score, int second, int key) {
        score = sees(a, row + 8 * second, first + key) ? score * scale : -INFINITY;
      });
      visit(scores, slopes, met.rows[0]);
    }
  };

  // Finite, because a tile may lie wholly before a query's window.
  float largest[2] = {-FLT_MAX, -FLT_MAX};
  float totals[2] = {};
  float means[2] = {};
  for_tiles([&](Scores& scores, const Scores& slopes, const auto& /*keys*/) {
    float raised[2] = {largest[0], largest[1]};
    scores.for_each([&](float score, int second, int /*key*/) {
      raised[second] = fmaxf(raised[second], score);
    });
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      raised[i] = reduce_lanes(raised[i], Largest(), 4);
      const float kept = power_of_two(largest[i] - raised[i]);
      largest[i] = raised[i], totals[i] *= kept, means[i] *= kept;
    }
    scores.for_each_with(slopes, [&](float score, float slope, int second, int /*key*/) {
      const float weight = power_of_two(score - largest[second]);
      totals[second] += weight;
      means[second] = fmaf(weight, slope, means[second]);
    });
  });
  float2 statistics[2];
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    const float total = reduce_lanes(totals[i], Sum(), 4);
    statistics[i] = {largest[i] + log2f(total), reduce_lanes(means[i], Sum(), 4) / total};
    if (row + 8 * i < sequence.length && lane_index() % 4 == 0 && pieces.own() == 0)
      writable_at<float2>(a.statistics + 2 * head.position(row + 8 * i)) = statistics[i];
  }

  Gradient<kSize> gradient;
  for_tiles([&](Scores& scores, const Scores& slopes, const auto& keys) {
    scores.for_each_with(slopes, [&](float& score, float slope, int second, int /*key*/) {
      score = power_of_two(score - statistics[second].x) * (slope - statistics[second].y);
    });
    gradient.add(scores, keys);
  });
  gradient.store(head, row, pieces.own(), 1 / sqrtf(static_cast<float>(a.head_size)),
                 a.query_gradient);
}

template <int kSize, bool kInPieces>
__global__ __launch_bounds__(kAttentionThreads, kSize == 64 ? 3 : 1) void key_value_gradient(
    INGOT_ARGUMENTS(AttentionGradient) a) {
  auto& tiles = writable_at<Tiles<kSize>>(dynamic_shared_memory());
  follow_earlier_kernels();
  const Sequence sequence = sequence_of(a);
  const Head kv_head = {a, sequence, a.kv_heads, static_cast<int>(blockIdx.y)};
  const int group = a.heads / a.kv_heads;
  const Pieces<kSize, kInPieces> pieces(a.head_size);
  const int first_row = static_cast<int>(blockIdx.x) / pieces.count * kGradientRows;
  if (first_row >= sequence.length) return;
  const int row = first_row + 16 * warp_index() + lane_index() / 4;
  const float scale = score_scale(a.head_size);
  const auto load_own = [&](int piece) {
    kv_head.load(a.keys, first_row, piece, tiles.own[0]);
    kv_head.load(a.values, first_row, piece, tiles.own[1]);
  };
  // A turn is one tile of the queries that see these keys, in one head of the group.
  const int seen =
      std::min<int64_t>(sequence.length - first_row, int64_t{kGradientRows} + a.window);
  const int turns = (seen + kKeyTile - 1) / kKeyTile * group;
  const auto first_of = [&](int turn) { return first_row + turn / group * kKeyTile; };
  const auto head_of = [&](int turn) {
    return Head{a, sequence, a.heads, kv_head.index * group + turn % group};
  };
  const auto load_met = [&](int turn, int piece) {
    head_of(turn).load(a.queries, first_of(turn), piece, tiles.met[turn & 1].rows[0]);
    head_of(turn).load(a.output_gradient, first_of(turn), piece, tiles.met[turn & 1].rows[1]);
  };
  // A query past the end gives every key a weight of 0.
  const auto statistics_of = [&](int turn) {
    const int query = first_of(turn) + thread_index();
    return thread_index() < kKeyTile && query < sequence.length
               ? at<float2>(a.statistics + 2 * head_of(turn).position(query))
               : float2{INFINITY, 0};
  };
  if (!kInPieces) load_own(0), load_met(0, 0);
  float2 statistics = statistics_of(0);
  Gradient<kSize> of_keys;
  Gradient<kSize> of_values;
  for (int turn = 0; turn < turns; ++turn) {
    auto& met = tiles.met[turn & 1];
    if (thread_index() < kKeyTile) met.statistics[thread_index()] = statistics;
    statistics = statistics_of(turn + 1);
    Scores weights;
    Scores slopes;
    for (int step = 0; step < pieces.count; ++step) {
      if (kInPieces) __syncthreads(), load_own(pieces.at(step)), load_met(turn, pieces.at(step));
      finish_loads();
      if (!kInPieces && turn + 1 < turns) load_met(turn + 1, 0);
      tiles.add_products(met, 0, weights);
      tiles.add_products(met, 1, slopes);
    }
    const int first = first_of(turn);
    weights.for_each([&](float& score, int second, int query) {
      const float weight = power_of_two(score * scale - met.statistics[query].x);
      score = sees(a, first + query, row + 8 * second) ? weight : 0;
    });
    of_values.add(weights, met.rows[1]);
    weights.for_each_with(slopes, [&](float& weight, float slope, int /*second*/, int query) {
      weight *= slope - met.statistics[query].y;
    });
    of_keys.add(weights, met.rows[0]);
  }
  of_keys.store(kv_head, row, pieces.own(), 1 / sqrtf(static_cast<float>(a.head_size)),
                a.key_gradient);
  of_values.store(kv_head, row, pieces.own(), 1, a.value_gradient);
}

}  // namespace

Kernel<AttentionGradient> query_gradient_kernel(int head_size) {
  return kernel_of<AttentionGradient>(head_size <= 64           ? query_gradient<64, false>
                                      : head_size <= kHeadPiece ? query_gradient<kHeadPiece, false>
                                                                : query_gradient<kHeadPiece, true>);
}

Kernel<AttentionGradient> key_value_gradient_kernel(int head_size) {
  return kernel_of<AttentionGradient>(head_size <= 64 ? key_value_gradient<64, false>
                                      : head_size <= kHeadPiece
                                          ? key_value_gradient<kHeadPiece, false>
                                          : key_value_gradient<kHeadPiece, true>);
}

int attention_gradient_shared_bytes(int head_size) {
  return head_size <= 64 ? sizeof(Tiles<64>) : sizeof(Tiles<kHeadPiece>);
}

}  // namespace ingot::cuda
