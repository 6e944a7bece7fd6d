#pragma once

// The micro-kernels for int4, int8 or E2M1 weights times int8 activations, one for each instruction
// set. They compute the sum over spans that LinearWeights defines, and so give identical bits.
//
// Files that are built with an instruction set's flags include this, so it must hold no inline
// function: the linker could keep their copy for everyone.

#include <cstdint>

namespace ingot::cpu {

// x86 multiplies unsigned bytes by signed ones. So kernels read a weight with a bias, and start
// each sum at an offset that takes it out again: an int4 plus 8, an int8 plus 128, and an E2M1
// doubled and plus 12. kUnpacked is a kernel's own copy of any of them, with a biased code in each
// byte.
enum class Codes : uint8_t { kInt4, kInt8, kE2m1, kUnpacked };

template <Codes kCodes>
constexpr int kLinesPerBlock = kCodes == Codes::kInt4 || kCodes == Codes::kE2m1 ? 4 : 8;

alignas(16) constexpr uint8_t kBiasedE2m1[16] = {12, 13, 14, 15, 16, 18, 20, 24,
                                                 12, 11, 10, 9,  8,  6,  4,  0};

struct InputSpan {
  float scale;
  int32_t offset;  // Minus the bias, times the sum of the span's input codes.
};

// Some tokens times some whole tiles of a PackedMatrix. A block is 32 columns.
struct IntegerProduct {
  const int8_t* inputs;          // [tokens, blocks * 32]
  const InputSpan* input_spans;  // [tokens, spans]
  int64_t tokens;

  const uint8_t* codes;  // From the first of the tiles on, as are the scales.
  const void* scales;
  int64_t tiles;
  bool is_followed;  // Whether to fetch the tiles after these.
  Codes kind;
  int scale_bytes;  // f32, f16 or E8M0.

  int64_t blocks;
  int64_t blocks_per_span;  // The last span may be shorter.
  int64_t spans;
  int64_t groups;
  int group_shift;  // A span takes the weight scales of group (span >> group_shift).

  float* output;  // [tokens, tiles * 16], with rows output_stride apart.
  int64_t output_stride;
};

using IntegerKernel = void (*)(const IntegerProduct&);

void multiply_portable(const IntegerProduct& product);
void multiply_avx2(const IntegerProduct& product);
void multiply_avx_vnni(const IntegerProduct& product);
void multiply_avx512(const IntegerProduct& product);
void multiply_avx512_vnni(const IntegerProduct& product);

}  // namespace ingot::cpu
