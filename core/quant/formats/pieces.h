#pragma once

// Where the bits of a code lie in a packed tile, for every layout but Layout::kColumns.
//
// A block of 32 columns takes as many 64-byte lines as a code has bits. It has eight steps of four
// columns, and each byte of a row's lane serves one column of every step. Each line holds as many
// whole steps as fit, from its lowest bit up. The remaining steps run through the lines' spare top
// bits, so each is in two or three pieces.
//
// This holds no function that could be called at run time, since files that are built with an
// instruction set's flags include it.

#include <cstdint>

namespace ingot::formats {

inline constexpr int kStepsPerBlock = 8;
inline constexpr int kMostPieces = 3;

// The code has (byte >> from << to) & mask, for a byte of that line. An unused piece has no mask.
struct Piece {
  uint8_t line;
  uint8_t from;
  uint8_t to;
  uint8_t mask;
};

struct BlockPieces {
  Piece of_step[kStepsPerBlock][kMostPieces];
};

consteval BlockPieces block_pieces(int bits) {
  const int per_line = 8 / bits;
  const int spare = 8 % bits;
  const int whole_steps = bits * per_line;
  BlockPieces block = {};
  for (int step = 0; step < kStepsPerBlock; ++step) {
    Piece* piece = block.of_step[step];
    for (int bit = 0; bit < bits; ++bit) {
      const int place = (step - whole_steps) * bits + bit;  // Among the spare bits.
      const int line = step < whole_steps ? step / per_line : place / spare;
      const int from = step < whole_steps ? step % per_line * bits : 8 - spare + place % spare;
      if (bit > 0 && line != piece->line) ++piece;
      if (piece->mask == 0)
        *piece = {static_cast<uint8_t>(line), static_cast<uint8_t>(from),
                  static_cast<uint8_t>(bit)};
      piece->mask |= 1 << bit;
    }
  }
  return block;
}

// By the bits of a code.
inline constexpr BlockPieces kPieces[] = {{},
                                          {},
                                          block_pieces(2),
                                          block_pieces(3),
                                          block_pieces(4),
                                          block_pieces(5),
                                          block_pieces(6),
                                          {},
                                          block_pieces(8)};

}  // namespace ingot::formats
