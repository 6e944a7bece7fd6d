#pragma once

// The frame of every product kernel: the ring of stages, and the writing of outputs.
//
// The tensor cores' row g is a tile's row 2g, and their row g + 8 its row 2g + 1, so that a lane's
// two rows lie side by side. Lane 4g + t takes columns 8t to 8t + 7 of each block.

#include "runtime/cuda/kernels/common.cuh"
#include "runtime/cuda/kernels/copies.cuh"
#include "runtime/cuda/kernels/product.h"

namespace ingot::cuda {

// A warp's part of one stage. Blocks count from the stage's first.
template <WarpShape kShape, bool kIntegers>
struct StageView {
  static constexpr int kTokenBytes = InputLayout::token_bytes(kIntegers);
  static constexpr int kRecordBytes = InputLayout::record_bytes(kIntegers, kShape.record_tokens);
  static constexpr bool kSingle = kShape.record_tokens == 1;

  const Product& a;
  const uint8_t* stage;
  int first_tile;    // In the band.
  int first_record;  // In the token group.
  int first_block;   // In the matrix.
  int blocks;

  __device__ const uint8_t* codes(int tile) const {
    return stage + (first_tile + tile) * a.stage.code_bytes;
  }
  __device__ const uint8_t* scales(int tile) const {
    return stage + a.stage.scales_at + (first_tile + tile) * a.stage.scale_bytes;
  }
  __device__ const uint8_t* offsets(int tile) const {
    return scales(tile) + (a.stage.offsets_at - a.stage.scales_at);
  }
  __device__ int group_of(int block) const {
    return ((first_block + block) * kBlockColumns >> a.group_shift) -
           (first_block * kBlockColumns >> a.group_shift);
  }
  // The units of the super-group that holds a block.
  __device__ const uint8_t* scale_units(int tile, int block) const {
    const int super = ((first_block + block) * kBlockColumns >> a.super_shift) -
                      (first_block * kBlockColumns >> a.super_shift);
    return stage + a.stage.scale_units_at + (first_tile + tile) * a.stage.unit_bytes +
           super * kUnitBytes;
  }
  __device__ const uint8_t* offset_units(int tile, int block) const {
    return scale_units(tile, block) + (a.stage.offset_units_at - a.stage.scale_units_at);
  }

  // For this lane's two rows.
  __device__ float2 scale_pair(DType type, int tile, int group) const {
    const int index = group * 16 + lane_index() / 4 * 2;
    if (type == DType::kF32) return at<float2>(scales(tile) + 4 * index);
    if (type == DType::kF16) return floats_of_f16_pair(at<uint32_t>(scales(tile) + 2 * index));
    const uint32_t exponents = at<uint16_t>(scales(tile) + index);
    return {std::bit_cast<float>((exponents & 0xFF) << 23),
            std::bit_cast<float>(exponents >> 8 << 23)};
  }
  // The same for f16 or f32, whichever the product has. A branch here would keep the compiler from
  // overlapping one block's tensor-core work with the next's.
  __device__ float2 float_scale_pair(int tile, int group) const {
    const bool is_f32 = a.scale_type == DType::kF32;
    const uint8_t* pair = scales(tile) + (group * 16 + lane_index() / 4 * 2) * (is_f32 ? 4 : 2);
    const uint32_t first = at<uint32_t>(pair);
    const float second = at<float>(pair + (is_f32 ? 4 : 0));
    const float2 halves = floats_of_f16_pair(first);
    return {is_f32 ? std::bit_cast<float>(first) : halves.x, is_f32 ? second : halves.y};
  }
  __device__ float2 offset_pair(int tile, int group) const {
    return at<float2>(offsets(tile) + 64 * group + lane_index() / 4 * 8);
  }

  // This lane's values of one token, and the numbers of the two tokens whose sums it holds. A
  // single token stands in for all eight.
  __device__ const uint8_t* inputs(int record, int quad, int step) const {
    return record_at(record, quad, step) +
           (kSingle ? lane_index() % 4 : lane_index()) * (kTokenBytes / 4);
  }
  __device__ float2 numbers(int record, int quad, int step) const {
    const uint8_t* first = record_at(record, quad, step) + kShape.record_tokens * kTokenBytes;
    return kSingle ? float2{at<float>(first), 0} : at<float2>(first + lane_index() % 4 * 8);
  }

 private:
  __device__ const uint8_t* record_at(int record, int quad, int step) const {
    const int records = kSingle ? 1 : a.token_warps * kShape.records;
    return stage + a.stage.inputs_at +
           ((quad * records + first_record + record) * 4 + step) * kRecordBytes;
  }
};

// For one tile in one block: the words of this lane's two rows.
__device__ inline uint2 load_nibbles(const uint8_t* block) {
  return at<uint2>(block + lane_index() % 4 * 64 + lane_index() / 4 * 8);
}

// Half 0 or 1 of them, for int8. Odd lanes take the halves in the other order, which halves the
// conflicts between banks; InputLayout::Order::kForBytes makes up for it.
__device__ inline uint2 load_bytes(const uint8_t* block, int half) {
  const int t = lane_index() % 4;
  return at<uint2>(block + (2 * t + (half ^ (t % 2))) * 64 + lane_index() / 4 * 8);
}

// Both halves, as the left operand of the tensor cores.
__device__ inline void unpack_bytes(const uint8_t* block, uint32_t (&a)[4]) {
  const uint2 first = load_bytes(block, 0);
  const uint2 second = load_bytes(block, 1);
  a[0] = first.x, a[1] = first.y, a[2] = second.x, a[3] = second.y;
}

// What one block of the grid works on.
struct Band {
  const ProductMatrix& matrix;
  int first_tile;
  int tiles;  // Those that exist.
  int token_group;
};

__device__ inline Band band_of_block(const Product& a, int band_tiles) {
  const int band = static_cast<int>(blockIdx.x) / a.token_groups;
  int index = 0;
  while (index + 1 < a.matrix_count && band >= a.matrices[index + 1].first_band) ++index;
  const ProductMatrix& matrix = a.matrices[index];
  const int first_tile = (band - matrix.first_band) * band_tiles;
  return {matrix, first_tile, std::min(band_tiles, (matrix.rows + 15) / 16 - first_tile),
          static_cast<int>(blockIdx.x) % a.token_groups};
}

// A place in the ring, and the blocks that go there.
struct RingCursor {
  const Product& a;
  int first_block = 0;
  int slot = 0;
  int parity = 0;

  __device__ bool done() const { return first_block >= a.blocks; }
  __device__ int blocks() const { return std::min(a.stage.blocks, a.blocks - first_block); }
  __device__ uint8_t* stage() const {
    return dynamic_shared_memory() + kBarrierBytes + slot * a.stage.bytes;
  }
  __device__ Barrier* filled() const {
    return reinterpret_cast<Barrier*>(dynamic_shared_memory()) + slot;
  }
  __device__ Barrier* emptied() const { return filled() + kMostStages; }
  __device__ void advance() {
    first_block += a.stage.blocks;
    if (++slot == a.stages) slot = 0, parity ^= 1;
  }
};

// The first 16 lanes take the units of a tile's scales each, and the others those of its offsets.
__device__ inline void copy_units(const Product& a, const Band& band, const RingCursor& next) {
  const int first = next.first_block * kBlockColumns >> a.super_shift;
  const int last = ((next.first_block + next.blocks()) * kBlockColumns - 1) >> a.super_shift;
  const int i = lane_index() % 16;
  const bool of_scales = lane_index() < 16;
  const uint8_t* units = of_scales ? band.matrix.scale_units : band.matrix.offset_units;
  const bool exists = units != nullptr && i < band.tiles;
  Copies(a.copies_in_bulk)
      .start(
          next.stage() + (of_scales ? a.stage.scale_units_at : a.stage.offset_units_at) +
              i * a.stage.unit_bytes,
          exists ? units + (int64_t{band.first_tile + i} * a.supers + first) * kUnitBytes : nullptr,
          exists ? (last - first + 1) * kUnitBytes : 0, a.reads_weights_once, next.filled());
}

template <bool kMayHaveUnits>
__device__ inline void copy_weights(const Product& a, const Band& band, const RingCursor& next) {
  if (kMayHaveUnits && a.supers > 0) copy_units(a, band, next);
  const int first_group = next.first_block * kBlockColumns >> a.group_shift;
  const int last_group = std::min(
      ((next.first_block + next.blocks()) * kBlockColumns - 1) >> a.group_shift, a.groups - 1);
  const int scale_bytes = (last_group - first_group + 1) * a.group_bytes;
  // The first 16 lanes take a tile's codes each, and the others its scales.
  const int i = lane_index() % 16;
  const bool of_codes = lane_index() < 16;
  const int64_t tile = band.first_tile + i;
  const int64_t first_scale = (tile * a.groups + first_group) * a.group_bytes;
  uint8_t* scales = next.stage() + i * a.stage.scale_bytes;
  const bool read_once = a.reads_weights_once;
  Copies(a.copies_in_bulk)
      .start(of_codes ? next.stage() + i * a.stage.code_bytes : scales + a.stage.scales_at,
             of_codes ? band.matrix.codes + (tile * a.blocks + next.first_block) * a.block_bytes
                      : band.matrix.scales + first_scale,
             i >= band.tiles ? 0
             : of_codes      ? next.blocks() * a.block_bytes
                             : scale_bytes,
             read_once, next.filled());
  if (band.matrix.offsets == nullptr) return;
  Copies(a.copies_in_bulk)
      .start(scales + a.stage.offsets_at, band.matrix.offsets + first_scale,
             lane_index() < band.tiles ? scale_bytes : 0, read_once, next.filled());
}

__device__ inline void copy_inputs(const Product& a, const Band& band, const RingCursor& next) {
  const InputLayout& layout = a.input_layout;
  Copies(a.copies_in_bulk)
      .start(next.stage() + a.stage.inputs_at,
             a.inputs + band.token_group * layout.group_bytes() +
                 next.first_block / 4 * layout.quad_bytes(),
             lane_index() == 0 ? (next.blocks() + 3) / 4 * layout.quad_bytes() : 0, false,
             next.filled());
  Copies(a.copies_in_bulk).arrive_after(next.filled());
}

// Weights do not depend on earlier kernels, so they stream in while those still run.
template <bool kMayHaveUnits>
__device__ inline void fill_ring(const Product& a, const Band& band) {
  RingCursor next = {a};
  for (; !next.done() && next.parity == 0; next.advance())
    copy_weights<kMayHaveUnits>(a, band, next);
  wait_for_earlier_kernels();
  for (RingCursor first = {a}; first.first_block < next.first_block; first.advance())
    copy_inputs(a, band, first);
  for (; !next.done(); next.advance()) {
    wait(next.emptied(), next.parity ^ 1, a.bounds_waits);
    copy_weights<kMayHaveUnits>(a, band, next);
    copy_inputs(a, band, next);
  }
  Copies(a.copies_in_bulk).finish();
}

template <WarpShape kShape, bool kIntegers>
__device__ inline void write_outputs(const Product& a, const ProductMatrix& matrix, int first_tile,
                                     int first_token,
                                     const float (&sums)[kShape.tiles][kShape.records][4]) {
  const int t = lane_index() % 4;
  if (kShape.record_tokens == 1 && t != 0) return;
#pragma unroll
  for (int tile = 0; tile < kShape.tiles; ++tile) {
    const int row = (first_tile + tile) * 16 + lane_index() / 4 * 2;
    if (row >= matrix.rows) continue;
    const bool has_second = row + 1 < matrix.rows;
    const auto pair_in = [&](const float* array) {
      return array == nullptr ? float2{} : float2{array[row], has_second ? array[row + 1] : 0};
    };
    const float2 row_sums = pair_in(matrix.row_sums);
    const float2 bias = pair_in(matrix.bias);
#pragma unroll
    for (int i = 0; i < std::min(kShape.tokens(), 2 * kShape.records); ++i) {
      const int token = first_token + i / 2 * 8 + 2 * t + i % 2;
      if (token >= a.tokens) continue;
      float2 y = {sums[tile][i / 2][i % 2], sums[tile][i / 2][2 + i % 2]};
      if (!kIntegers) {
        const float factor = a.token_terms[token] * matrix.tensor_scale;
        y = {y.x * factor, y.y * factor};
      } else if (matrix.row_sums != nullptr) {
        const float term = a.token_terms[token];
        y = {y.x + term * row_sums.x, y.y + term * row_sums.y};
      }
      if (matrix.bias != nullptr) y = {y.x + bias.x, y.y + bias.y};
      float* output = matrix.output + int64_t{token} * matrix.rows;
      if (a.adds_to_output) {
        const float2 before = pair_in(output);
        y = {before.x + y.x, before.y + y.y};
      }
      if (has_second && is_aligned(output + row, 8)) {
        writable_at<float2>(output + row) = y;
      } else {
        output[row] = y.x;
        if (has_second) output[row + 1] = y.y;
      }
    }
  }
}

// A Multiplier is made from the Product. It has kShape, kIntegers, kMayHaveUnits, `sums`, and
// add(view, matrix) for one stage.
template <class Multiplier>
__global__ __launch_bounds__((Multiplier::kShape.most_warps() + 1) * kWarpSize,
                             1) void product(INGOT_ARGUMENTS(Product) a) {
  constexpr WarpShape kShape = Multiplier::kShape;
  let_next_kernel_start();
  const int multiplying_warps = a.tile_warps * a.token_warps;
  if (thread_index() < a.stages) {
    const RingCursor place = {a, 0, thread_index()};
    initialize(place.filled(), Copies(a.copies_in_bulk).arrivals());
    initialize(place.emptied(), multiplying_warps);
  }
  __syncthreads();
  const Band band = band_of_block(a, a.tile_warps * kShape.tiles);
  if (warp_index() == multiplying_warps) return fill_ring<Multiplier::kMayHaveUnits>(a, band);

  const int first_tile = warp_index() % a.tile_warps * kShape.tiles;
  const int first_record = warp_index() / a.tile_warps * kShape.records;
  Multiplier multiplier(a);
  wait_for_earlier_kernels();
  for (RingCursor next = {a}; !next.done(); next.advance()) {
    wait(next.filled(), next.parity, a.bounds_waits);
    multiplier.add({a, next.stage(), first_tile, first_record, next.first_block, next.blocks()},
                   band.matrix);
    Copies::release(next.emptied());
  }
  write_outputs<kShape, Multiplier::kIntegers>(
      a, band.matrix, band.first_tile + first_tile,
      band.token_group * a.input_layout.group_tokens() + first_record * kShape.record_tokens,
      multiplier.sums);
}

// The kernel of Multiplier<Format, shape>.
template <template <class, WarpShape> class Multiplier, class Format, bool kBlockScales = false>
Kernel<Product> product_kernel(WarpShape shape) {
  return kernel_of<Product>(shape == kOneToken      ? product<Multiplier<Format, kOneToken>>
                            : shape == kEightTokens ? product<Multiplier<Format, kEightTokens>>
                            : shape == kSixteenTokens
                                ? product<Multiplier<Format, kSixteenTokens>>
                                : product<Multiplier<Format, many_tokens(kBlockScales)>>);
}

}  // namespace ingot::cuda
