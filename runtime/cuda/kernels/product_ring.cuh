#pragma once

// The ring of stages through which a product's weights and inputs pass, and the warps that fill it.

#include "runtime/cuda/kernels/common.cuh"
#include "runtime/cuda/kernels/copies.cuh"
#include "runtime/cuda/kernels/product.h"

namespace ingot::cuda {

// The weights and the tokens of one of a product's items.
struct Band {
  const ProductMatrix& matrix;
  int first_tile;
  int tiles;  // Those that exist.
  int token_group;
};

__device__ inline Band band_of_item(const Product& a, int item) {
  const int band = a.token_groups == 1 ? item : item / a.token_groups;
  int index = 0;
#pragma unroll
  for (int i = 1; i < kMostMatrices; ++i)
    index = i < a.matrix_count && band >= a.matrices[i].first_band ? i : index;
  const ProductMatrix& matrix = a.matrices[index];
  const int first_tile = (band - matrix.first_band) * a.band_tiles;
  return {matrix, first_tile, std::min(a.band_tiles, (matrix.rows + 15) / 16 - first_tile),
          item - band * a.token_groups};
}

// A place in the ring, and the blocks that go there.
struct RingCursor {
  const Product& a;
  int item = static_cast<int>(blockIdx.x);
  int first_block = 0;
  int slot = 0;
  int parity = 0;

  __device__ bool done() const { return item >= a.items; }
  __device__ int blocks() const { return std::min(a.stage.blocks, a.blocks - first_block); }
  __device__ uint8_t* stage() const {
    return dynamic_shared_memory() + kBarrierBytes + slot * a.stage.bytes;
  }
  __device__ Barrier* filled() const {
    return reinterpret_cast<Barrier*>(dynamic_shared_memory()) + slot;
  }
  __device__ Barrier* emptied() const { return filled() + kMostStages; }
  __device__ Barrier* multiplied() const { return filled() + 2 * kMostStages; }
  // Returns whether the item goes on.
  __device__ bool advance() {
    if (++slot == a.stages) slot = 0, parity ^= 1;
    first_block += a.stage.blocks;
    if (first_block < a.blocks) return true;
    first_block = 0;
    item += static_cast<int>(gridDim.x);
    return false;
  }
};

// Every thread of the block calls it first. These many warps arrive at each barrier but `filled`.
__device__ inline void initialize_ring(const Product& a, int emptying, int multiplying = 1) {
  if (thread_index() < 3 * a.stages) {
    const RingCursor place = {.a = a, .slot = thread_index() / 3};
    const int kind = thread_index() % 3;
    initialize(place.filled() + kind * kMostStages,
               kind == 0 ? a.copy_warps * Copies(a.copies_in_bulk).arrivals()
                         : (kind == 1 ? emptying : multiplying) * kWarpSize);
  }
  __syncthreads();
}

// An array with an entry for each 2^shift columns, of which one lane copies a run into each stage.
// All that can be is worked out ahead, since the copying warp's instructions follow one another,
// and a stage lasts under a microsecond.
struct Strip {
  const uint8_t* source = nullptr;  // Null for a lane that has none.
  int place = 0;                    // In a stage.
  int entry_bytes = 0;
  int shift = 0;
  int entries = 0;

  __device__ void copy(const RingCursor& next, bool read_once, bool is_wanted = true) const {
    const int first = next.first_block * kBlockColumns >> shift;
    const int last =
        std::min(((next.first_block + next.blocks()) * kBlockColumns - 1) >> shift, entries - 1);
    const bool exists = is_wanted && source != nullptr;
    Copies(next.a.copies_in_bulk)
        .start(next.stage() + place, source + (exists ? first * entry_bytes : 0),
               exists ? (last - first + 1) * entry_bytes : 0, read_once, next.filled());
  }
};

// One copying warp's share of an item. Each eight lanes take one part of the band's tiles, and
// a spare one the inputs.
class ItemCopier {
 public:
  __device__ ItemCopier(const Product& a, int item, int copier) : a_(a) {
    static_assert(4 * kMostBandTiles == kWarpSize);
    const Band band = band_of_item(a, item);
    const ProductMatrix& matrix = band.matrix;
    const StageLayout& stage = a.stage;
    const int tile = lane_index() % kMostBandTiles;
    const bool is_own = tile < band.tiles && (tile & (a.copy_warps - 1)) == copier;
    const auto of_tile = [&](Strip first, int tile_bytes) {
      if (!is_own || first.source == nullptr) return Strip();
      first.source += int64_t{band.first_tile + tile} * first.entries * first.entry_bytes;
      first.place += tile * tile_bytes;
      return first;
    };
    const int part = lane_index() / kMostBandTiles;
    const bool of_offsets = part % 2 == 1;
    main_ = part >= 2
                ? of_tile({of_offsets ? matrix.offsets : matrix.scales,
                           of_offsets ? stage.offsets_at : stage.scales_at, a.group_bytes,
                           a.group_shift, a.groups},
                          stage.scale_bytes)
                : of_tile({of_offsets ? nullptr : matrix.codes, 0, a.block_bytes, 5, a.blocks},
                          stage.code_bytes);
    if (part < 2) {
      units_ = of_tile({of_offsets ? matrix.offset_units : matrix.scale_units,
                        of_offsets ? stage.offset_units_at : stage.scale_units_at, kUnitBytes,
                        a.super_shift, a.supers},
                       stage.unit_bytes);
    }
    has_inputs_ = copier == a.copy_warps - 1 && lane_index() == kMostBandTiles && !a.rounds_inputs;
    if (has_inputs_) {
      const InputLayout& layout = a.input_layout;
      main_ = {a.inputs + band.token_group * layout.group_bytes(), stage.inputs_at,
               layout.quad_bytes(), 7, layout.quads};
    }
  }

  template <bool kMayHaveUnits>
  __device__ void copy(const RingCursor& next, bool weights, bool inputs) const {
    main_.copy(next, a_.reads_weights_once && !has_inputs_, has_inputs_ ? inputs : weights);
    if (kMayHaveUnits && weights && a_.supers > 0) units_.copy(next, a_.reads_weights_once);
    if (inputs) Copies(a_.copies_in_bulk).arrive_after(next.filled());
  }

 private:
  const Product& a_;
  Strip main_;  // Codes, scales, offsets or inputs.
  Strip units_;
  bool has_inputs_;
};

// Weights do not depend on earlier kernels, so they stream in while those still run. It moves
// `next` past the stages that it fills.
template <bool kMayHaveUnits>
__device__ inline void start_ring(RingCursor& next, int copier) {
  const Product& a = next.a;
  const ItemCopier copies(a, next.item, copier);
  int stages = 0;
  do {
    // One stage at a time keeps memory busy. With more, the loads of the kernel that is running
    // queue behind them, and attention takes twice as long.
    if (kKernelsOverlap && a.rounds_inputs && stages > 0)
      Copies(a.copies_in_bulk).wait_before_copying(next.filled() - 1, 0, a.bounds_waits);
    copies.copy<kMayHaveUnits>(next, true, a.rounds_inputs);
    ++stages;
  } while (next.advance() && stages < a.stages);
  if (a.rounds_inputs) return;
  wait_for_earlier_kernels();
  INGOT_UNROLL(1)
  for (RingCursor first = {a}; stages > 0; --stages, first.advance())
    copies.copy<kMayHaveUnits>(first, false, true);
}

template <bool kMayHaveUnits>
__device__ inline void keep_ring_full(RingCursor& next, int copier) {
  const Product& a = next.a;
  const Copies protocol(a.copies_in_bulk);
  while (!next.done()) {
    const ItemCopier copies(a, next.item, copier);
    do {
      protocol.wait_before_copying(next.emptied(), next.parity ^ 1, a.bounds_waits);
      copies.copy<kMayHaveUnits>(next, true, true);
    } while (next.advance());
  }
  protocol.finish();
}

}  // namespace ingot::cuda
