// Runs one call of an integer kernel on zeros, for count_instructions to trace. No kernel's path
// depends on the values.
//
//   one_product ISA GRID TOKENS TILES

#include <cstdint>
#include <cstdlib>
#include <string_view>

#include "runtime/cpu/arm/kernels.h"

namespace ingot::cpu {
namespace {

constexpr int64_t kBlocks = 64;
constexpr int64_t kMostTokens = 128 + kSpareTokens;
constexpr int64_t kMostTiles = 2;

struct Grid {
  std::string_view name;
  BiasedLevels levels;
  ScaleType scale_type;
  int scale_bytes;
  int64_t blocks_per_span;
  bool is_affine = false;
};

constexpr Grid kGrids[] = {
    {"int4/32", {.bits = 4, .largest = 15, .bias = 8}, ScaleType::kF16, 2, 1},
    {"int8/32", {.bits = 8, .largest = 255, .bias = 128}, ScaleType::kF16, 2, 1},
    {"int8/row", {.bits = 8, .largest = 255, .bias = 128}, ScaleType::kF32, 4, kBlocks},
    {"nl3/32/s8", {.bits = 3, .largest = 31, .bias = 16}, ScaleType::kTwoLevels, 1, 1},
    {"q4_k", {.bits = 4, .largest = 15, .bias = 8}, ScaleType::kTwoLevels, 1, 1, true},
    {"q6_k", {.bits = 6, .largest = 63, .bias = 32}, ScaleType::kTwoLevels, 1, 0},
};

// It is larger than any operand.
alignas(64) int8_t zeros[kMostTokens * kBlocks * 32];
float output[kMostTokens * kMostTiles * 16];

void multiply(Isa isa, const Grid& grid, int64_t tokens, int64_t tiles) {
  const int64_t spans = grid.blocks_per_span == 0 ? 2 * kBlocks : kBlocks / grid.blocks_per_span;
  arm::integer_kernel(isa)({.inputs = zeros,
                            .input_spans = reinterpret_cast<const InputSpan*>(zeros),
                            .tokens = tokens,
                            .codes = reinterpret_cast<const uint8_t*>(zeros),
                            .scales = zeros,
                            .offsets = grid.is_affine ? zeros : nullptr,
                            .scale_units = zeros,
                            .offset_units = zeros,
                            .tiles = tiles,
                            .levels = &grid.levels,
                            .scale_type = grid.scale_type,
                            .scale_bytes = grid.scale_bytes,
                            .blocks = kBlocks,
                            .blocks_per_span = grid.blocks_per_span,
                            .spans = spans,
                            .groups = spans,
                            .supers = 1,
                            .super_shift = 31,
                            .output = output,
                            .output_stride = kMostTiles * 16});
}

}  // namespace
}  // namespace ingot::cpu

int main(int argc, char** argv) {
  using namespace ingot::cpu;
  if (argc != 5) return 2;
  const int64_t tokens = std::strtol(argv[3], nullptr, 10);
  const int64_t tiles = std::strtol(argv[4], nullptr, 10);
  for (const Grid& grid : kGrids) {
    if (grid.name != argv[2] || tokens + kSpareTokens > kMostTokens || tiles > kMostTiles) continue;
    multiply(isa_named(argv[1]), grid, tokens, tiles);
    return 0;
  }
  return 2;
}
