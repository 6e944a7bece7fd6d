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

// Some tokens times some whole tiles of a PackedMatrix. A block is 32 columns.
struct IntegerProduct {
  const int8_t* inputs;          // [tokens, blocks * 32]
  const InputSpan* input_spans;  // [tokens, spans]
  int64_t tokens;

  const uint8_t* codes;  // From the first of the tiles on, as are the next four.
  const void* scales;
  const void* offsets;  // Null unless the weights are affine.
  const void* scale_units;
  const void* offset_units;
  int64_t tiles;
  bool is_followed;  // Whether to fetch the tiles after these.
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
};

using IntegerKernel = void (*)(const IntegerProduct&);

// For any weights.
void multiply_portable(const IntegerProduct& product);
void multiply_any_avx2(const IntegerProduct& product);
void multiply_any_avx_vnni(const IntegerProduct& product);
void multiply_any_avx512(const IntegerProduct& product);
void multiply_any_avx512_vnni(const IntegerProduct& product);

// Only for symmetric int4 and int8 with f32 or f16 scales. They have code for each small number of
// tokens.
void multiply_avx2(const IntegerProduct& product);
void multiply_avx_vnni(const IntegerProduct& product);
void multiply_avx512(const IntegerProduct& product);
void multiply_avx512_vnni(const IntegerProduct& product);

}  // namespace ingot::cpu
