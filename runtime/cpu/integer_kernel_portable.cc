#include <algorithm>
#include <array>
#include <cmath>

#include "core/dtype.h"
#include "runtime/cpu/integer_kernel.h"

namespace ingot::cpu {
namespace {

using TileSums = std::array<int32_t, 16>;

template <int kBits>
void add_block(const uint8_t* lines, const int8_t* x, TileSums& sums) {
  for (int line = 0; line < kBits; ++line, lines += 64, x += 32 / kBits) {
    for (int row = 0; row < 16; ++row) {
      for (int i = 0; i < 4; ++i) {
        const int byte = lines[4 * row + i];
        if constexpr (kBits == 4) {
          sums[row] += (byte & 15) * x[i] + (byte >> 4) * x[4 + i];
        } else {
          sums[row] += (byte ^ 0x80) * x[i];
        }
      }
    }
  }
}

template <int kBits>
void multiply_tile(const IntegerProduct& p, int64_t tile, int64_t token) {
  std::array<float, 16> y{};
  for (int64_t span = 0; span < p.spans; ++span) {
    const InputSpan input = p.input_spans[token * p.spans + span];
    TileSums sums;
    sums.fill(input.offset);
    const int64_t end = std::min(p.blocks, (span + 1) * p.blocks_per_span);
    for (int64_t block = span * p.blocks_per_span; block < end; ++block) {
      add_block<kBits>(p.codes + (tile * p.blocks + block) * kBits * 64,
                       p.inputs + (token * p.blocks + block) * 32, sums);
    }
    const int64_t first_scale = (tile * p.groups + (span >> p.group_shift)) * 16;
    for (int row = 0; row < 16; ++row) {
      const float scale =
          p.f16_scales ? static_cast<float>(static_cast<const F16*>(p.scales)[first_scale + row])
                       : static_cast<const float*>(p.scales)[first_scale + row];
      y[row] = std::fma(static_cast<float>(sums[row]), scale * input.scale, y[row]);
    }
  }
  std::ranges::copy(y, p.output + token * p.output_stride + tile * 16);
}

}  // namespace

void multiply_portable(const IntegerProduct& product) {
  const auto multiply = product.bits == 4 ? multiply_tile<4> : multiply_tile<8>;
  for (int64_t tile = 0; tile < product.tiles; ++tile) {
    for (int64_t token = 0; token < product.tokens; ++token) multiply(product, tile, token);
  }
}

}  // namespace ingot::cpu
