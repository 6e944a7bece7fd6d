#pragma once

// Shares the outputs of several projections among threads, in one parallel loop.

#include <algorithm>
#include <array>
#include <atomic>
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
  bool is_followed = false;  // This thread will probably go on with the next outputs.
};

// Adds to each row of the block of `target`; `source_stride` is 0 for a bias.
inline void add_to_block(const float* source, int64_t source_stride, const OutputBlock& block,
                         Tensor& target) {
  for (int64_t token = block.first_token; token < block.first_token + block.tokens; ++token) {
    const float* addend = source + token * source_stride + block.first_output;
    float* y = target.row(token) + block.first_output;
    // GCC would leave a plain loop scalar, for fear that the two overlap.
    using Four = float __attribute__((vector_size(16), aligned(4), may_alias));
    int64_t i = 0;
    for (; i + 4 <= block.outputs; i += 4)
      *reinterpret_cast<Four*>(y + i) += *reinterpret_cast<const Four*>(addend + i);
    for (; i < block.outputs; ++i) y[i] += addend[i];
  }
}

// Calls take(i, is_followed) for each i in [0, count). Each thread walks a lane of its own, which
// lets it fetch what follows, and then helps with what is left of the others.
template <class Take>
void for_each_in_lanes(ThreadPool& threads, int64_t count, const Take& take) {
  constexpr int64_t kMostLanes = 64;
  struct alignas(64) Lane {
    int64_t next;
  };
  const int64_t lane_count = std::min({count, int64_t{threads.size()}, kMostLanes});
  const auto start_of = [&](int64_t lane) { return lane * count / lane_count; };
  std::array<Lane, kMostLanes> lanes;
  for (int64_t i = 0; i < lane_count; ++i) lanes[i].next = start_of(i);
  threads.for_each(std::min<int64_t>(count, threads.size()), [&](int64_t thread) {
    for (int64_t turn = 0; turn < lane_count; ++turn) {
      const int64_t lane = (thread + turn) % lane_count;
      const int64_t end = start_of(lane + 1);
      const std::atomic_ref next(lanes[lane].next);
      while (next < end) {
        if (const int64_t i = next++; i < end) take(i, turn == 0 && i + 1 < end);
      }
    }
  });
}

// Calls compute(projection, block) on blocks that cover every output, adds the bias to each, and
// adds the result to `total` if there is one. A block starts at a multiple of 32 outputs.
template <class Compute>
void for_output_blocks(ThreadPool& threads, std::span<const Projection> projections,
                       const Compute& compute, Tensor* total = nullptr) {
  constexpr int64_t kUnit = 32;
  constexpr int64_t kMostTokens = 280;
  constexpr int64_t kFewestProducts = 1 << 17;
  const int64_t tokens = projections.front().output->rows();
  if (tokens == 0) return;
  const int64_t height = ceil_div(tokens, ceil_div(tokens, kMostTokens));
  int64_t units = 0;
  for (const Projection& projection : projections)
    units += ceil_div(projection.output->columns(), kUnit);

  const int64_t unit_products = kUnit * height * projections.front().layer->weight.columns();
  const int64_t step = ceil_div(kFewestProducts, unit_products);
  const int64_t steps = ceil_div(units, step);

  for_each_in_lanes(
      threads, ceil_div(tokens, height) * steps, [&](int64_t index, bool is_followed) {
        int64_t begin = index % steps * step;
        int64_t end = begin + step;
        const int64_t first_token = index / steps * height;
        for (const Projection& projection : projections) {
          Tensor& output = *projection.output;
          const int64_t first = std::max<int64_t>(begin, 0) * kUnit;
          const OutputBlock block = {first_token, std::min(height, tokens - first_token), first,
                                     std::min(end * kUnit, output.columns()) - first,
                                     is_followed && end * kUnit < output.columns()};
          begin -= ceil_div(output.columns(), kUnit);
          end -= ceil_div(output.columns(), kUnit);
          if (block.outputs <= 0) continue;
          compute(projection, block);
          if (const Tensor& bias = projection.layer->bias)
            add_to_block(bias.data(), 0, block, output);
          if (total != nullptr) add_to_block(output.data(), output.columns(), block, *total);
        }
      });
}

}  // namespace ingot::cpu
