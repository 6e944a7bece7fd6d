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

// Calls compute(projection, block) on blocks that cover every output, and adds the bias to each.
// A block starts at a multiple of 96 outputs, which whole tiles of every kernel fill.
template <class Compute>
void for_output_blocks(ThreadPool& threads, std::span<const Projection> projections,
                       const Compute& compute) {
  constexpr int64_t kOutputUnit = 96;
  constexpr int64_t kMostTokens = 96;
  constexpr int64_t kFewTokens = 4;
  const int64_t tokens = projections.front().output->rows();
  int64_t all_outputs = 0;
  for (const Projection& projection : projections) all_outputs += projection.output->columns();

  // Few tokens wait for memory, which likes long runs. Many need both operands to stay in cache.
  const int64_t width = tokens <= kFewTokens
                            ? round_up(ceil_div(all_outputs, 8 * threads.size()), kOutputUnit)
                            : kOutputUnit;
  int64_t columns = 0;
  for (const Projection& projection : projections) {
    columns += ceil_div(projection.output->columns(), width);
  }
  threads.for_each(ceil_div(tokens, kMostTokens) * columns, [&](int64_t index) {
    int64_t column = index % columns;
    const Projection* projection = projections.data();
    while (column * width >= projection->output->columns()) {
      column -= ceil_div(projection++->output->columns(), width);
    }
    const int64_t first_token = index / columns * kMostTokens;
    const OutputBlock block = {first_token, std::min(kMostTokens, tokens - first_token),
                               column * width,
                               std::min(width, projection->output->columns() - column * width)};
    compute(*projection, block);
    if (const Tensor& bias = projection->layer->bias) {
      const float* addend = bias.data() + block.first_output;
      for (int64_t token = first_token; token < first_token + block.tokens; ++token) {
        float* y = projection->output->row(token) + block.first_output;
        for (int64_t i = 0; i < block.outputs; ++i) y[i] += addend[i];
      }
    }
  });
}

}  // namespace ingot::cpu
