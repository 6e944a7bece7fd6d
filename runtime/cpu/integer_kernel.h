#pragma once

// The micro-kernels for integer weights times int8 activations, one for each instruction set. They
// compute the sum over spans that LinearWeights defines, and so give identical bits.
//
// Files that are built with an instruction set's flags include this, so it must hold no inline
// function: the linker could keep their copy for everyone.

#include <cstdint>

namespace ingot::cpu {

// A kernel may read, and ignore, the inputs of this many tokens past the last.
inline constexpr int64_t kSpareTokens = 8;

// x86 multiplies unsigned bytes by signed ones. So kernels read a weight plus a bias, which makes
// the lowest one 0, and start each sum at an offset that takes it out again.
struct InputSpan {
  float scale;
  // Minus the bias, times the sum of the span's input codes. For affine weights, which need no
  // bias, it is that sum itself.
  int32_t offset;
};

// What a format's stored codes stand for, with the bias.
struct BiasedLevels {
  // For up to 4 bits: of the code in the low bits of each nibble, and of any second one above it.
  // With more bits, a level is the code itself, unsigned.
  alignas(16) uint8_t of_code[16];
  alignas(16) uint8_t of_second_code[16];
  int bits;
  int largest;
  int bias;
};

enum class ScaleType : uint8_t { kF32, kF16, kE8m0, kTwoLevels };

// How to fetch weights that are read once.
struct Fetching {
  // With one non-temporal fetch for each line. Otherwise a line goes to the second-level cache, and
  // shortly before its turn to the first.
  bool passes_caches;
  int32_t bytes_ahead;
};

// Some tokens times some whole tiles of a PackedMatrix. A block is 32 columns.
struct IntegerProduct {
  // A band is the tokens that a kernel takes at once. It is one token, unless the kernel says more.
  const int8_t* inputs;          // [bands, blocks, band, 32]
  const InputSpan* input_spans;  // [bands, spans, band]
  int64_t tokens;

  const uint8_t* codes;  // From the first of the tiles on, as are the next four.
  const void* scales;
  const void* offsets;  // Null unless the weights are affine.
  const void* scale_units;
  const void* offset_units;
  int64_t tiles;
  const BiasedLevels* levels;
  ScaleType scale_type;
  int scale_bytes;

  int64_t blocks;
  int64_t blocks_per_span;  // The last span may be shorter. 0 stands for half a block.
  int64_t spans;
  int64_t groups;
  int group_shift;  // A span takes the weight scales of group (span >> group_shift).
  int64_t supers;
  int super_shift;  // Likewise, for their units.

  float* output;  // [tokens, tiles * 16], with rows output_stride apart.
  int64_t output_stride;

  // If not 0, as many tiles again, from this one on, are a second stream. Only x86's direct kernels
  // take one, and only for one token, symmetric weights and spans of one block.
  int64_t stream_tiles = 0;

  // These three change only the speed.
  bool is_plain;  // Symmetric int4 or int8, with f32 or f16 scales.
  int64_t first_level_bytes;
  Fetching fetching;
};

using IntegerKernel = void (*)(const IntegerProduct&);

void multiply_portable(const IntegerProduct& product);
void multiply_avx2(const IntegerProduct& product);
void multiply_avx_vnni(const IntegerProduct& product);
void multiply_avx512(const IntegerProduct& product);
void multiply_avx512_vnni(const IntegerProduct& product);

// These take bands of as many tokens as have their sums in registers. A span must be the whole row,
// or have at most kLongestBandedSpan columns.
inline constexpr int kAvx2Band = 4;
inline constexpr int kAvx512Band = 6;
inline constexpr int64_t kLongestBandedSpan = 512;
void multiply_bands_avx2(const IntegerProduct& product);
void multiply_bands_avx_vnni(const IntegerProduct& product);
void multiply_bands_avx512(const IntegerProduct& product);
void multiply_bands_avx512_vnni(const IntegerProduct& product);

}  // namespace ingot::cpu
