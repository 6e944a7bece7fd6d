#pragma once

// Shares the outputs of several projections among threads, in one parallel loop.

#include <algorithm>
#include <cstdint>
#include <span>

#include "core/arithmetic.h"
#include "core/backend.h"

namespace ingot::cpu {

struct OutputBlock {
  int64_t first_token;
  int64_t tokens;
  int64_t first_output;
  int64_t outputs;
};

// Adds to each row of the block of `target`; `source_stride` is 0 for a bias.
inline void add_to_block(const float* source, int64_t source_stride, const OutputBlock& block,
                         Tensor& target) {
  for (int64_t token = block.first_token; token < block.first_token + block.tokens; ++token) {
    const float* addend = source + token * source_stride + block.first_output;
    float* y = target.row(token) + block.first_output;
    for (int64_t i = 0; i < block.outputs; ++i) y[i] += addend[i];
  }
}

// The ends of runs that cover `units`. Each takes a share of what is left: long runs let
// prefetching work, and the short last ones let the threads finish together.
inline int64_t end_of_run(int64_t begin, int64_t units, int64_t threads, int64_t shortest) {
  return std::min(units, begin + std::max(shortest, (units - begin) * 2 / (3 * threads)));
}

// Calls compute(projection, block) on blocks that cover every output, adds the bias to each, and
// adds the result to `total` if there is one. A block starts at a multiple of 32 outputs.
template <class Compute>
void for_output_blocks(ThreadPool& threads, std::span<const Projection> projections,
                       const Compute& compute, Tensor* total = nullptr) {
  constexpr int64_t kUnit = 32;
  constexpr int64_t kMostTokens = 280;
  constexpr int64_t kShortestRunProducts = 1 << 16;
  const int64_t tokens = projections.front().output->rows();
  if (tokens == 0) return;
  const int64_t height = ceil_div(tokens, ceil_div(tokens, kMostTokens));
  int64_t units = 0;
  for (const Projection& projection : projections)
    units += ceil_div(projection.output->columns(), kUnit);

  const int64_t unit_products = kUnit * height * projections.front().layer->weight.columns();
  const int64_t shortest = ceil_div(kShortestRunProducts, unit_products);
  const auto next = [&](int64_t begin) {
    return end_of_run(begin, units, threads.size(), shortest);
  };
  int64_t runs = 0;
  for (int64_t begin = 0; begin < units; begin = next(begin)) ++runs;

  threads.for_each(ceil_div(tokens, height) * runs, [&](int64_t index) {
    int64_t begin = 0;
    for (int64_t run = 0; run < index % runs; ++run) begin = next(begin);
    int64_t end = next(begin);
    const int64_t first_token = index / runs * height;
    for (const Projection& projection : projections) {
      Tensor& output = *projection.output;
      const int64_t first = std::max<int64_t>(begin, 0) * kUnit;
      const OutputBlock block = {first_token, std::min(height, tokens - first_token), first,
                                 std::min(end * kUnit, output.columns()) - first};
      begin -= ceil_div(output.columns(), kUnit);
      end -= ceil_div(output.columns(), kUnit);
      if (block.outputs <= 0) continue;
      compute(projection, block);
      if (const Tensor& bias = projection.layer->bias) add_to_block(bias.data(), 0, block, output);
      if (total != nullptr) add_to_block(output.data(), output.columns(), block, *total);
    }
  });
}

}  // namespace ingot::cpu
