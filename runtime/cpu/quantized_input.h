#pragma once

// The input of an integer product, rounded and laid out as the kernels read it.

#include <cstdint>
#include <span>

#include "core/backend.h"
#include "runtime/cpu/block_rounding.h"
#include "runtime/cpu/fusion.h"
#include "runtime/cpu/integer_kernel.h"

namespace ingot::cpu {

const BiasedLevels& levels_of(NumberFormat format);

// What a weight's grid needs of the input's spans. Layers that agree on it share them.
struct SpanForm {
  int64_t length;
  int32_t sum_factor;  // What InputSpan::offset is the sum of codes times.
  int scale_divisor;

  bool operator==(const SpanForm&) const = default;
};

SpanForm span_form(const LinearWeights& layer);

struct InputSpans {
  SpanForm form;
  int64_t count;  // For each token.
  InputSpan* values;
};

// Its sizes and layouts are those of IntegerProduct. It views buffers of the thread that made it,
// until that makes another.
struct QuantizedInput {
  // Only makes room. The projections have one grid of inputs.
  QuantizedInput(const Tensor& values, std::span<const Projection> projections, int64_t band,
                 BlockRounding round, const Fusion& fusion);

  // Calls for different tokens may run at once.
  void quantize(int64_t token) const;
  void quantize_all(ThreadPool& threads) const;

  const Tensor& values;
  const Fusion& fusion;
  const QuantSpec& spec;
  int64_t band;
  int64_t blocks;
  BlockRounding round;  // Null unless the rows are whole blocks of grids::kBlockInt8.
  int8_t* codes;
  Grid* grids;                        // Otherwise these are [tokens, groups].
  std::span<const InputSpans> spans;  // For each projection.
};

}  // namespace ingot::cpu
