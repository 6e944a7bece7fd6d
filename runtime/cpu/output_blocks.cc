#include "runtime/cpu/output_blocks.h"

#include <algorithm>

#include "core/arithmetic.h"

namespace ingot::cpu {
namespace {

// So that a block's inputs and outputs stay in the second-level cache.
constexpr int64_t kMostTokens = 280;
constexpr int64_t kMostBlockOutputs = 1 << 16;
// Fewer tokens would not repay unpacking the weights.
constexpr int64_t kFewestTokens = 24;
constexpr int64_t kItemsPerThread = 8;
// Fewer would not repay a hand-over.
constexpr int64_t kFewestProducts = 1 << 16;

}  // namespace

OutputPlan::OutputPlan(int64_t tokens, int64_t grains, int64_t columns, int threads, Grain grain)
    : streams(grain.most_streams) {
  while (streams > 1 && grains / streams < kItemsPerThread * threads) streams /= 2;
  units = grains / streams;
  const int64_t wanted = threads == 1 ? 1 : ceil_div(kItemsPerThread * threads, units);
  const int64_t rows =
      std::max(ceil_div(tokens, kMostTokens), std::min(wanted, tokens / kFewestTokens));
  height = std::min(tokens, round_up(ceil_div(tokens, rows), grain.tokens));
  items = ceil_div(tokens, height) * units;
  sizes.fewest = ceil_div(kFewestProducts, height * streams * grain.outputs * columns);
  sizes.most = std::max(sizes.fewest, kMostBlockOutputs / (height * grain.outputs));
}

INGOT_VECTORIZED void add_to_block(const float* source, int64_t source_stride,
                                   const OutputBlock& block, Tensor& target) {
  const int64_t stride = target.columns();
  const float* addend = source + block.first_token * source_stride + block.first_output;
  float* y = target.row(block.first_token) + block.first_output;
  for (int64_t token = 0; token < block.tokens; ++token, addend += source_stride, y += stride) {
    // GCC would leave a plain loop scalar, for fear that the two overlap.
    using Eight = float __attribute__((vector_size(32), aligned(4), may_alias));
    int64_t i = 0;
    for (; i + 8 <= block.outputs; i += 8)
      *reinterpret_cast<Eight*>(y + i) += *reinterpret_cast<const Eight*>(addend + i);
    for (; i < block.outputs; ++i) y[i] += addend[i];
  }
}

void for_output_blocks(ThreadPool& threads, std::span<const Projection> projections,
                       const ComputeBlock& compute, Grain grain, Tensor* total) {
  const int64_t tokens = projections.front().output->rows();
  int64_t grains = 0;
  for (const Projection& projection : projections) {
    const int64_t outputs = projection.output->columns();
    grains += ceil_div(outputs, grain.outputs);
    while (grain.most_streams > 1 && outputs % (grain.most_streams * grain.outputs) != 0)
      grain.most_streams /= 2;
  }
  if (tokens == 0 || grains == 0) return;
  const OutputPlan plan(tokens, grains, projections.front().layer->weight.columns(), threads.size(),
                        grain);
  const int64_t units = plan.units;

  // The units [begin, end) of the tokens from `first_token` on. They may reach past either side.
  const auto compute_units = [&](int64_t first_token, int64_t begin, int64_t end) {
    for (const Projection& projection : projections) {
      Tensor& output = *projection.output;
      const int64_t columns = output.columns() / plan.streams;
      const int64_t first = std::max<int64_t>(begin, 0) * grain.outputs;
      const OutputBlock block = {first_token,  std::min(plan.height, tokens - first_token),
                                 first,        std::min(end * grain.outputs, columns) - first,
                                 plan.streams, columns};
      begin -= ceil_div(columns, grain.outputs);
      end -= ceil_div(columns, grain.outputs);
      if (block.outputs <= 0) continue;
      compute(projection, block);
      for (int64_t stream = 0; stream < plan.streams; ++stream) {
        const OutputBlock own = block.of_stream(stream);
        if (const Tensor& bias = projection.layer->bias) add_to_block(bias.data(), 0, own, output);
        if (total != nullptr) add_to_block(output.data(), output.columns(), own, *total);
      }
    }
  };
  for_each_piece(threads, plan.items, plan.sizes, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin / units; row * units < end; ++row)
      compute_units(row * plan.height, begin - row * units, end - row * units);
  });
}

}  // namespace ingot::cpu
