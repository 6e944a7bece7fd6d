#include <algorithm>
#include <array>
#include <cmath>

#include "core/dtype.h"
#include "runtime/cpu/integer_kernel.h"

namespace ingot::cpu {
namespace {

using TileSums = std::array<int32_t, 16>;

template <Codes kCodes>
void add_block(const uint8_t* lines, const int8_t* x, TileSums& sums) {
  for (int line = 0; line < kLinesPerBlock<kCodes>;
       ++line, lines += 64, x += 32 / kLinesPerBlock<kCodes>) {
    for (int row = 0; row < 16; ++row) {
      for (int i = 0; i < 4; ++i) {
        const int byte = lines[4 * row + i];
        if constexpr (kCodes == Codes::kE2m1) {
          sums[row] += kBiasedE2m1[byte & 15] * x[i] + kBiasedE2m1[byte >> 4] * x[4 + i];
        } else if constexpr (kCodes == Codes::kInt4) {
          sums[row] += (byte & 15) * x[i] + (byte >> 4) * x[4 + i];
        } else {
          sums[row] += (byte ^ 0x80) * x[i];
        }
      }
    }
  }
}

float scale_at(const IntegerProduct& p, int64_t index) {
  if (p.scale_bytes == 1) return static_cast<float>(static_cast<const E8m0*>(p.scales)[index]);
  if (p.scale_bytes == 2) return static_cast<const F16*>(p.scales)[index];
  return static_cast<const float*>(p.scales)[index];
}

template <Codes kCodes>
void multiply_tile(const IntegerProduct& p, int64_t tile, int64_t token) {
  std::array<float, 16> y{};
  for (int64_t span = 0; span < p.spans; ++span) {
    const InputSpan input = p.input_spans[token * p.spans + span];
    TileSums sums;
    sums.fill(input.offset);
    const int64_t end = std::min(p.blocks, (span + 1) * p.blocks_per_span);
    for (int64_t block = span * p.blocks_per_span; block < end; ++block) {
      add_block<kCodes>(p.codes + (tile * p.blocks + block) * kLinesPerBlock<kCodes> * 64,
                        p.inputs + (token * p.blocks + block) * 32, sums);
    }
    const int64_t first_scale = (tile * p.groups + (span >> p.group_shift)) * 16;
    for (int row = 0; row < 16; ++row) {
      const float scale = scale_at(p, first_scale + row);
      y[row] = std::fma(static_cast<float>(sums[row]), scale * input.scale, y[row]);
    }
  }
  std::ranges::copy(y, p.output + token * p.output_stride + tile * 16);
}

}  // namespace

void multiply_portable(const IntegerProduct& product) {
  const auto multiply = product.kind == Codes::kInt4   ? multiply_tile<Codes::kInt4>
                        : product.kind == Codes::kInt8 ? multiply_tile<Codes::kInt8>
                                                       : multiply_tile<Codes::kE2m1>;
  for (int64_t tile = 0; tile < product.tiles; ++tile) {
    for (int64_t token = 0; token < product.tokens; ++token) multiply(product, tile, token);
  }
}

}  // namespace ingot::cpu
