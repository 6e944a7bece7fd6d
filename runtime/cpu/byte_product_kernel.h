#pragma once

// The micro-kernels of byte_product.h, one for each instruction set. They give identical bits.
//
// Files that are built with an instruction set's flags include this, so it must hold no inline
// function: the linker could keep their copy for everyone.

#include <cstdint>

namespace ingot::cpu {

// A line is a row of the left operand or a column of the right one. The sum runs along its depth.
inline constexpr int kPanelLines = 32;
inline constexpr int kPanelDepth = 128;
inline constexpr int kPanelSteps = kPanelDepth / 4;
// x86 multiplies unsigned bytes by signed ones, so the right operand's codes are stored plus this.
inline constexpr int kRightBias = 64;

// Without VNNI, the first two bytes of every word sum into one 16-bit lane, and the last two into
// another. Each of those halves of a line has a norm of at most 181, so by Cauchy and Schwarz its
// sum fits the lane. The lane may wrap on the way there.
struct alignas(64) BytePanel {
  int32_t words[kPanelSteps][kPanelLines];  // Four codes each.
  float scales[kPanelLines];
  // Only in the left operand: minus kRightBias times a line's sum of codes, which takes the bias
  // out again. Then the same for each half, modulo 2^16.
  int32_t offsets[kPanelLines];
  int32_t half_offsets[kPanelLines];
};

// Adds the products of `panels` pairs, in order, to totals[left line][right line].
using ByteKernel = void (*)(const BytePanel* left, const BytePanel* right, int64_t panels,
                            float* totals);

void multiply_bytes_avx2(const BytePanel* left, const BytePanel* right, int64_t panels,
                         float* totals);
void multiply_bytes_avx_vnni(const BytePanel* left, const BytePanel* right, int64_t panels,
                             float* totals);
void multiply_bytes_avx512(const BytePanel* left, const BytePanel* right, int64_t panels,
                           float* totals);
void multiply_bytes_avx512_vnni(const BytePanel* left, const BytePanel* right, int64_t panels,
                                float* totals);

}  // namespace ingot::cpu
