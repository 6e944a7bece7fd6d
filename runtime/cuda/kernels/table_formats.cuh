#pragma once

// How a product's lanes read weights that have a CodeTable: codes as signed bytes, and scales and
// offsets as floats.

#include "runtime/cuda/kernels/product_stage.cuh"

namespace ingot::cuda {

// One lane's part of a CodeTable, in registers. Those of pieces that a kernel never reads are free.
class TableCodes {
 public:
  __device__ explicit TableCodes(const CodeTable& table) : table_(table) {
#pragma unroll
    for (int i = 0; i < 2 * formats::kMostPieces; ++i) {
      CodeTable::Piece& piece = pieces_[i % 2][i / 2];
      piece = table.pieces[lane_index() % 4][i % 2][i / 2];
      piece.at += lane_index() / 4 * 8;
    }
  }

  // Turns one tile's block into the tensor cores' left operand. A kBits of 6 serves 5 bits too.
  template <int kBits>
  __device__ void unpack(const uint8_t* block, uint32_t (&a)[4]) const {
    if constexpr (kBits == 8) {
      unpack_bytes(block, a);
    } else if constexpr (kBits == 6) {
      // A code is stored plus half its range, so flipping its top bit gives it a sign.
      constexpr uint2 kTopBits = {0x80808080, 0x80808080};
      const uint2 first = add_pieces<3>(block, 0, kTopBits);
      const uint2 second = add_pieces<3>(block, 1, kTopBits);
      a[0] = first.x, a[1] = first.y, a[2] = second.x, a[3] = second.y;
    } else {
      constexpr int kCount = kBits == 3 ? 2 : 1;
      const uint2 nibbles = kBits == 4
                                ? load_nibbles(block)
                                : add_pieces<kCount>(block, 1, add_pieces<kCount>(block, 0, {}));
#pragma unroll
      for (int row = 0; row < 2; ++row) {
        const uint32_t word = row == 0 ? nibbles.x : nibbles.y;
        const uint32_t low = levels_of<kBits>(word);
        const uint32_t high = levels_of<kBits>(word >> 16);
        a[row] = __byte_perm(low, high, 0x6420);
        a[2 + row] = __byte_perm(low, high, 0x7531);
      }
    }
  }

  // The same for whichever width the table has.
  __device__ void unpack_any(const uint8_t* block, uint32_t (&a)[4]) const {
    if (table_.bits < 4) return unpack<3>(block, a);
    if (table_.bits == 4) return unpack<4>(block, a);
    if (table_.bits < 8) return unpack<6>(block, a);
    unpack<8>(block, a);
  }

 private:
  // Flips the bits of `rows` that are set in the pieces of the lane's first or last four columns.
  template <int kCount>
  __device__ uint2 add_pieces(const uint8_t* block, int half, uint2 rows) const {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const CodeTable::Piece& piece = pieces_[half][i];
      const uint2 words = at<uint2>(block + piece.at);
      rows = {mask_and_flip(__funnelshift_r(words.x, words.x, piece.rotation), piece.mask, rows.x),
              mask_and_flip(__funnelshift_r(words.y, words.y, piece.rotation), piece.mask, rows.y)};
    }
    return rows;
  }

  // Looks the four low nibbles up. One permutation chooses among eight bytes.
  template <int kBits>
  __device__ uint32_t levels_of(uint32_t nibbles) const {
    const uint32_t lower = __byte_perm(table_.levels[0], table_.levels[1], nibbles & 0x7777);
    if (kBits < 4) return lower;
    return __byte_perm(lower, __byte_perm(table_.levels[2], table_.levels[3], nibbles & 0x7777),
                       0x3210 | (nibbles & 0x8888) >> 1);
  }

  const CodeTable& table_;
  CodeTable::Piece pieces_[2][formats::kMostPieces];
};

// Reads scales or offsets that are f16, or i8 multiples of f16 units. It has no branch, which would
// keep the compiler from overlapping one block's tensor-core work with the next's.
class ShortScales {
 public:
  __device__ explicit ShortScales(const Product& a)
      : has_units_(a.scale_type == DType::kI8),
        word_at_(has_units_ ? lane_index() / 8 * 4 : lane_index() / 4 * 4),
        selectors_(!has_units_            ? 0x3210
                   : lane_index() % 8 < 4 ? 0x4140
                                          : 0x4342) {}

  // For this lane's two rows, from a tile's numbers in one group and its units in their
  // super-group.
  __device__ float2 pair(const uint8_t* numbers, const uint8_t* units) const {
    constexpr uint32_t kOnes = 0x3C003C00;
    constexpr uint32_t kMinusZeros = 0x80008000;
    constexpr uint32_t kMinus1152s = 0xE480E480;
    // Under a high byte of 0x64, an i8 whose top bit is flipped makes an f16 of 1152 more than it.
    const uint32_t halves = __byte_perm(at<uint32_t>(numbers + word_at_), 0x64, selectors_) ^
                            (has_units_ ? 0x00800080 : 0);
    const float2 own =
        floats_of_f16_pair(f16_pair_fma(halves, kOnes, has_units_ ? kMinus1152s : kMinusZeros));
    const float2 unit =
        floats_of_f16_pair(has_units_ ? at<uint32_t>(units + lane_index() / 4 * 4) : kOnes);
    return {own.x * unit.x, own.y * unit.y};
  }

 private:
  bool has_units_;
  int word_at_;
  uint32_t selectors_;
};

}  // namespace ingot::cuda
