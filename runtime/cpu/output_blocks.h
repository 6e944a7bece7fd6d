#pragma once

// Shares the outputs of several projections among threads, in one parallel loop.

#include <cstdint>
#include <functional>
#include <span>

#include "core/backend.h"
#include "runtime/cpu/lanes.h"

namespace ingot::cpu {

struct OutputBlock {
  int64_t first_token;
  int64_t tokens;
  int64_t first_output;
  int64_t outputs;
  // It may stand for several such blocks, whose weights are to be read side by side.
  int64_t streams = 1;
  int64_t stream_stride = 0;  // In outputs.

  OutputBlock of_stream(int64_t stream) const {
    return {first_token, tokens, first_output + stream * stream_stride, outputs};
  }
};

// A block starts at multiples of the first two.
struct Grain {
  int64_t tokens = 1;
  int64_t outputs = 32;
  int64_t most_streams = 1;  // A power of two.
};

// How a product is cut into items for Lanes. An item is `height` tokens by one unit, which is a
// grain of outputs in each stream. The units of the first tokens come first.
struct OutputPlan {
  OutputPlan(int64_t tokens, int64_t grains, int64_t columns, int threads, Grain grain);

  int64_t streams;
  int64_t units;
  int64_t height;
  int64_t items;
  Lanes::Sizes sizes;
};

using ComputeBlock = std::function<void(const Projection& projection, const OutputBlock& block)>;

// Calls `compute` on blocks that cover every output, adds the bias to each, and adds the result to
// `total` if there is one.
void for_output_blocks(ThreadPool& threads, std::span<const Projection> projections,
                       const ComputeBlock& compute, Grain grain = {}, Tensor* total = nullptr);

// Adds to each row of the block of `target`; `source_stride` is 0 for a bias.
void add_to_block(const float* source, int64_t source_stride, const OutputBlock& block,
                  Tensor& target);

}  // namespace ingot::cpu
