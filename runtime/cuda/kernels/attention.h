#pragma once

// Causal attention on the tensor cores, with f16 factors and f32 sums.
//
// Each tile of 32 cached positions gets a softmax of its own, and a query's tiles are then merged
// in order. So a query has the same bits whether one warp walks its tiles or many share them.

#include <cstdint>

#include "core/dtype.h"
#include "runtime/cuda/kernels/kernel.h"

namespace ingot::cuda {

// A head of more than kHeadPiece values does not fit registers and shared memory, and is taken a
// piece at a time. A block then makes one piece of the result, and finds all the scores itself.
inline constexpr int kHeadPiece = 128;
inline constexpr int kLargestHead = 512;
constexpr int pieces_of_head(int size) { return (size + kHeadPiece - 1) / kHeadPiece; }
inline constexpr int kKeyTile = 32;
// A block's queries: consecutive pairs of (row, head), among the heads that share one key head.
// The kernel for any rows has more of both, since each block reads all the keys and values.
inline constexpr int kQuerySlots = 64;
inline constexpr int kAttentionThreads = 128;
inline constexpr int kRowsQuerySlots = 128;
inline constexpr int kRowsThreads = 256;

// A SequenceRows, with the tensors of its KvLayer.
struct CachedSequence {
  void* keys;
  void* values;
  float* key_scales;
  float* value_scales;
  int capacity;
  int first_row;
  int rows;
  int first_position;
  DType type;
};

struct Attention {
  int heads;
  int kv_heads;
  int head_size;
  int window;                       // How many positions a query sees at most.
  const CachedSequence* sequences;  // grid.z
  const float* rotations;           // If not null, queries and keys are rotated as they are read.
  int rotated_size;                 // The columns of those.
  const float* queries;
  const float* keys;
  const float* values;
  float* output;

  // Between the two kernels for single rows: [sequences, heads, tiles, head_size + 2], each the sum
  // of a tile's weighted values, its largest score and its total weight. The first tile is the
  // first that the row sees.
  float* partials;
  int tiles;
};

// For any rows. The first grid is (rows, key heads), and the second (key heads times pieces, blocks
// of query slots).
Kernel<Attention> store_in_cache_kernel(int head_size);
Kernel<Attention> attend_rows_kernel(int head_size);
int attend_rows_shared_bytes(int head_size);

// For one row in each sequence, which the first also stores. Its grid is (tiles, key heads), and
// the second's (runs of kWarpSize elements, heads).
Kernel<Attention> attend_tiles_kernel(int head_size);
// Its threads are a power of two, and it has use for one for each tile.
inline constexpr int kMostMergingThreads = 512;
Kernel<Attention> merge_tiles_kernel();

}  // namespace ingot::cuda
