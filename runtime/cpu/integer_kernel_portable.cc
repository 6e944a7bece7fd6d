#include <algorithm>
#include <array>
#include <cmath>

#include "core/dtype.h"
#include "core/quant/formats/pieces.h"
#include "runtime/cpu/integer_kernel.h"

namespace ingot::cpu {
namespace {

using TileSums = std::array<int32_t, 16>;

// Adds columns 4 * step to 4 * step + 3 of the block at `lines`, whose inputs are at `x`.
void add_step(const BiasedLevels& levels, const uint8_t* lines, int step, const int8_t* x,
              TileSums& sums) {
  std::array<uint8_t, 64> codes{};
  for (const formats::Piece piece : formats::kPieces[levels.bits].of_step[step]) {
    for (int i = 0; piece.mask != 0 && i < 64; ++i)
      codes[i] |= (lines[piece.line * 64 + i] >> piece.from << piece.to) & piece.mask;
  }
  if (levels.bits == 8) {
    for (uint8_t& code : codes) code ^= 0x80;
  } else if (levels.bits <= 4 && levels.largest != (1 << levels.bits) - 1) {
    for (uint8_t& code : codes) code = levels.of_code[code];
  }
  for (int row = 0; row < 16; ++row) {
    for (int i = 0; i < 4; ++i) sums[row] += codes[4 * row + i] * x[4 * step + i];
  }
}

// A scale or an offset.
float value_at(ScaleType type, const void* values, int64_t index, const void* units, int64_t unit) {
  switch (type) {
    case ScaleType::kF32:
      return static_cast<const float*>(values)[index];
    case ScaleType::kF16:
      return static_cast<const F16*>(values)[index];
    case ScaleType::kE8m0:
      return static_cast<float>(static_cast<const E8m0*>(values)[index]);
    case ScaleType::kTwoLevels:
      break;
  }
  return static_cast<float>(static_cast<const int8_t*>(values)[index]) *
         static_cast<float>(static_cast<const F16*>(units)[unit]);
}

void multiply_tile(const IntegerProduct& p, int64_t tile, int64_t token) {
  constexpr int64_t kSteps = formats::kStepsPerBlock;
  const int64_t span_steps = p.blocks_per_span == 0 ? kSteps / 2 : p.blocks_per_span * kSteps;
  std::array<float, 16> y{};
  for (int64_t span = 0; span < p.spans; ++span) {
    const InputSpan input = p.input_spans[token * p.spans + span];
    TileSums sums;
    sums.fill(p.offsets != nullptr ? 0 : input.offset);
    for (int64_t i = span * span_steps; i < std::min(p.blocks * kSteps, (span + 1) * span_steps);
         ++i) {
      add_step(*p.levels, p.codes + (tile * p.blocks + i / kSteps) * p.levels->bits * 64,
               static_cast<int>(i % kSteps), p.inputs + (token * p.blocks + i / kSteps) * 32, sums);
    }
    const int64_t group = (tile * p.groups + (span >> p.group_shift)) * 16;
    const int64_t unit = (tile * p.supers + (span >> p.super_shift)) * 16;
    for (int row = 0; row < 16; ++row) {
      const float scale = value_at(p.scale_type, p.scales, group + row, p.scale_units, unit + row);
      y[row] = std::fma(static_cast<float>(sums[row]), scale * input.scale, y[row]);
      if (p.offsets == nullptr) continue;
      y[row] = std::fma(static_cast<float>(input.offset) * input.scale,
                        value_at(p.scale_type, p.offsets, group + row, p.offset_units, unit + row),
                        y[row]);
    }
  }
  std::ranges::copy(y, p.output + token * p.output_stride + tile * 16);
}

}  // namespace

void multiply_portable(const IntegerProduct& product) {
  for (int64_t tile = 0; tile < product.tiles; ++tile) {
    for (int64_t token = 0; token < product.tokens; ++token) multiply_tile(product, tile, token);
  }
}

}  // namespace ingot::cpu
