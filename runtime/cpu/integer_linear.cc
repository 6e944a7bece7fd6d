#include "runtime/cpu/integer_linear.h"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <utility>
#include <vector>

#include "core/arithmetic.h"
#include "core/quant/grids.h"
#include "runtime/cpu/arm/kernels.h"
#include "runtime/cpu/onednn.h"
#include "runtime/cpu/output_blocks.h"
#include "runtime/cpu/scratch.h"

namespace ingot::cpu {
namespace {

template <class Format>
BiasedLevels biased_levels(Format /*traits*/) {
  constexpr FormatFacts kFacts = facts_of(Format());
  constexpr auto kBias = static_cast<int>(-kFacts.lowest * kFacts.integer_factor);
  constexpr int kLargest = static_cast<int>(kFacts.largest * kFacts.integer_factor) + kBias;
  static_assert(kFacts.bits > 3 || kLargest < 32, "the x86 kernels would overflow 16 bits");
  BiasedLevels levels = {.bits = kFacts.bits, .largest = kLargest, .bias = kBias};
  const auto level_of = [](int code) {
    if constexpr (!Format::kIsInteger)
      return static_cast<int>(Format::value_of(code) * Format::kIntegerFactor) + kBias;
    return code;
  };
  for (int nibble = 0; kFacts.bits <= 4 && nibble < 16; ++nibble) {
    levels.of_code[nibble] = level_of(nibble % (1 << kFacts.bits));
    levels.of_second_code[nibble] = level_of(nibble >> kFacts.bits);
  }
  return levels;
}

const BiasedLevels& levels_of(NumberFormat format) {
  static const auto kLevels = [] {
    std::array<BiasedLevels, kNumberFormats.size()> levels;
    for (size_t i = 0; i < levels.size(); ++i)
      levels[i] = with_format(kNumberFormats[i], [](auto traits) { return biased_levels(traits); });
    return levels;
  }();
  return kLevels[static_cast<int>(format)];
}

// What a weight's grid needs of the input's spans. Layers that agree on it share them.
struct SpanForm {
  int64_t length;
  int32_t sum_factor;  // What InputSpan::offset is the sum of codes times.
  int scale_divisor;

  bool operator==(const SpanForm&) const = default;
};

SpanForm span_form(const QuantSpec& inputs, const PackedMatrix& weight) {
  const QuantSpec& spec = weight.spec();
  return {std::min(inputs.group_length(weight.columns()), spec.group_length(weight.columns())),
          spec.is_affine() ? 1 : -levels_of(spec.format).bias,
          facts_of(spec.format).integer_factor};
}

struct Spans {
  SpanForm form;
  int64_t count;      // For each token.
  InputSpan* values;  // [tokens, count]
};

// The input as kernels read it. Its sizes are those of IntegerProduct.
struct QuantizedInput {
  int64_t columns;
  int64_t blocks;
  int64_t groups;
  int8_t* codes;
  Grid* grids;                   // [tokens, groups]
  std::span<const Spans> spans;  // For each projection.
};

// `sum_of(first, count)` sums some of the token's codes, and `scale_at(column)` is their scale.
template <class SumOf, class ScaleAt>
void write_spans(const Spans& spans, int64_t token, int64_t padded_columns, const SumOf& sum_of,
                 const ScaleAt& scale_at) {
  const auto [length, sum_factor, scale_divisor] = spans.form;
  InputSpan* target = spans.values + token * spans.count;
  for (int64_t first = 0; first < padded_columns; first += length) {
    *target++ = {scale_at(first) / static_cast<float>(scale_divisor),
                 sum_factor * sum_of(first, std::min(length, padded_columns - first))};
  }
}

INGOT_VECTORIZED int32_t sum_of_codes(const int8_t* codes, int64_t count) {
  constexpr int64_t kHalfBlock = kBlockColumns / 2;
  int32_t sum = 0;
  for (int64_t i = 0; i < count; i += kHalfBlock)
    sum = std::accumulate(codes + i, codes + i + kHalfBlock, sum);
  return sum;
}

// Calls body(spans) once for each distinct one.
template <class Body>
void for_distinct(std::span<const Spans> all, const Body& body) {
  for (const Spans& spans : all) {
    if (&*std::ranges::find(all, spans.values, &Spans::values) == &spans) body(spans);
  }
}

void quantize_token(const QuantSpec& spec, const float* values, const QuantizedInput& input,
                    int64_t token) {
  const int64_t width = input.blocks * kBlockColumns;
  int8_t* codes = input.codes + token * width;
  Grid* grids = input.grids + token * input.groups;
  quantize_row(spec, values, input.columns, codes, grids);
  std::fill(codes + input.columns, codes + width, 0);
  const int64_t group_length = spec.group_length(input.columns);
  for_distinct(input.spans, [&](const Spans& spans) {
    write_spans(
        spans, token, width,
        [=](int64_t first, int64_t count) { return sum_of_codes(codes + first, count); },
        [=](int64_t column) { return grids[column / group_length].scale; });
  });
}

// The same for whole blocks of grids::kBlockInt8.
void round_token(BlockRounding round, const float* values, const QuantizedInput& input,
                 int64_t token) {
  int8_t* codes = input.codes + token * input.columns;
  auto& buffer = per_thread<std::vector<InputSpan>>([] {});
  InputSpan* blocks = at_least(buffer, input.blocks);
  round(values, input.blocks, codes, blocks);
  for_distinct(input.spans, [&](const Spans& spans) {
    write_spans(
        spans, token, input.columns,
        [=](uint64_t first, int64_t count) {
          return count == kBlockColumns ? blocks[first / kBlockColumns].offset
                                        : sum_of_codes(codes + first, count);
        },
        [=](uint64_t column) { return blocks[column / kBlockColumns].scale; });
  });
}

// The result views buffers of the calling thread, until its next call.
QuantizedInput quantize_input(ThreadPool& threads, const Tensor& values,
                              std::span<const Projection> projections,
                              BlockRounding round = nullptr, const Fusion& fusion = {}) {
  auto& codes = per_thread<std::vector<int8_t>>([] {});
  auto& token_grids = per_thread<std::vector<Grid>>([] {});
  auto& span_values = per_thread<std::vector<InputSpan>>([] {});
  auto& span_lists = per_thread<std::vector<Spans>>([] {});
  const QuantSpec& spec = projections.front().layer->inputs.value();
  const int64_t tokens = values.rows();
  const int64_t readable = tokens + kSpareTokens;
  const int64_t columns = values.columns();
  const int64_t blocks = ceil_div(columns, kBlockColumns);

  const std::span spans(at_least(span_lists, std::ssize(projections)), projections.size());
  int64_t total = 0;
  for (size_t i = 0; i < spans.size(); ++i) {
    const SpanForm form = span_form(spec, *projections[i].layer->weight.packed());
    spans[i] = {form, ceil_div(columns, form.length)};
    total += readable * spans[i].count;
  }
  InputSpan* unused = at_least(span_values, total);
  for (Spans& own : spans) {
    own.values = std::exchange(unused, unused + readable * own.count);
    own.values = std::ranges::find(spans, own.form, &Spans::form)->values;
  }

  const bool is_usual =
      round != nullptr && spec == grids::kBlockInt8 && columns % kBlockColumns == 0;
  const QuantizedInput input = {
      columns,
      blocks,
      spec.groups(columns),
      at_least(codes, readable * blocks * kBlockColumns),
      is_usual ? nullptr : at_least(token_grids, tokens * spec.groups(columns)),
      spans};
  threads.for_ranges(tokens, columns, [&](int64_t begin, int64_t end) {
    for (int64_t token = begin; token < end; ++token) {
      if (fusion.fill_row) fusion.fill_row(token);
      is_usual ? round_token(round, values.row(token), input, token)
               : quantize_token(spec, values.row(token), input, token);
    }
  });
  return input;
}

ScaleType scale_type_of(const QuantSpec& spec) {
  if (spec.scale_bits != 0) return ScaleType::kTwoLevels;
  if (spec.scale_type == DType::kE8m0) return ScaleType::kE8m0;
  return spec.scale_type == DType::kF16 ? ScaleType::kF16 : ScaleType::kF32;
}

void multiply_block(const IntegerKernels& kernels, const QuantizedInput& input, const Spans& spans,
                    const PackedMatrix& weight, const OutputBlock& block, Tensor& output) {
  const QuantSpec& spec = weight.spec();
  const PackedMatrix::Parts& parts = weight.parts();
  const int64_t groups = parts.scales.shape()[1];
  const int64_t supers = parts.scale_units ? parts.scale_units.shape()[1] : 1;
  const auto shift_for = [&](int64_t count, uint64_t size) {
    return count == 1 ? 31
                      : std::countr_zero(size) -
                            std::countr_zero(static_cast<uint64_t>(spans.form.length));
  };
  const bool is_plain = spec.format_version() == 1 && is_integer(spec.format);
  const auto run = [&](int64_t tile, int64_t tiles, float* target, int64_t stride) {
    const auto from_tile = [tile](const Tensor& part) -> const void* {
      return part ? part.bytes().data() + tile * part.columns() * size_of(part.dtype()) : nullptr;
    };
    (is_plain ? kernels.multiply_plain : kernels.multiply_any)(
        {.inputs = input.codes + block.first_token * input.blocks * kBlockColumns,
         .input_spans = spans.values + block.first_token * spans.count,
         .tokens = block.tokens,
         .codes = parts.codes.row<uint8_t>(tile),
         .scales = from_tile(parts.scales),
         .offsets = from_tile(parts.offsets),
         .scale_units = from_tile(parts.scale_units),
         .offset_units = from_tile(parts.offset_units),
         .tiles = tiles,
         .is_followed = block.is_followed,
         .levels = &levels_of(spec.format),
         .scale_type = scale_type_of(spec),
         .scale_bytes = static_cast<int>(size_of(parts.scales.dtype())),
         .blocks = input.blocks,
         .blocks_per_span = spans.form.length / kBlockColumns,
         .spans = spans.count,
         .groups = groups,
         .group_shift = shift_for(groups, spec.group_size),
         .supers = supers,
         .super_shift = shift_for(supers, spec.super_size),
         .output = target,
         .output_stride = stride});
  };
  const int64_t first_tile = block.first_output / kTileRows;
  const int64_t tiles = block.outputs / kTileRows;
  float* corner = output.row(block.first_token) + block.first_output;
  run(first_tile, tiles, corner, output.columns());

  if (const int64_t rest = block.outputs % kTileRows; rest != 0) {
    auto& buffer = per_thread<std::vector<float>>([] {});
    float* whole_tile = at_least(buffer, block.tokens * kTileRows);
    run(first_tile + tiles, 1, whole_tile, kTileRows);
    for (int64_t token = 0; token < block.tokens; ++token) {
      std::copy_n(whole_tile + token * kTileRows, rest,
                  corner + token * output.columns() + tiles * kTileRows);
    }
  }
}

void subtract_zero_points(const QuantizedInput& input, const PackedMatrix& weight,
                          const OutputBlock& block, Tensor& output) {
  const float* row_sums = weight.row_sums().data() + block.first_output;
  for (int64_t token = block.first_token; token < block.first_token + block.tokens; ++token) {
    const Grid grid = input.grids[token];
    const float shift = static_cast<float>(-grid.zero_point) * grid.scale;
    float* y = output.row(token) + block.first_output;
    for (int64_t i = 0; i < block.outputs; ++i) y[i] += shift * row_sums[i];
  }
}

// The codes plus 128, since oneDNN wants them unsigned. One more row, of plain 128s, measures what
// that adds to each sum.
const uint8_t* biased_codes(const QuantizedInput& input, int64_t tokens) {
  auto& buffer = per_thread<std::vector<uint8_t>>([] {});
  const int64_t width = input.blocks * kBlockColumns;
  uint8_t* biased = at_least(buffer, (tokens + 1) * width);
  std::transform(input.codes, input.codes + tokens * width, biased,
                 [](int8_t code) { return code + 128; });
  std::fill_n(biased + tokens * width, width, 128);
  return biased;
}

// With one span, the fma of LinearWeights' formula is a product and an addition of zero.
void scale_sums(const QuantizedInput& input, const PackedMatrix& weight, const int32_t* sums,
                const OutputBlock& block, Tensor& output) {
  const int64_t stride = round_up(weight.rows(), kTileRows);
  const int32_t* added = sums + output.rows() * stride + block.first_output;
  const float* scales = weight.scales().data() + block.first_output;
  for (int64_t token = block.first_token; token < block.first_token + block.tokens; ++token) {
    const int32_t* row = sums + token * stride + block.first_output;
    const float input_scale = input.grids[token].scale;
    float* y = output.row(token) + block.first_output;
    for (int64_t i = 0; i < block.outputs; ++i) {
      y[i] = static_cast<float>(row[i] - added[i]) * (scales[i] * input_scale) + 0.0f;
    }
  }
}

}  // namespace

IntegerKernels integer_kernels(Isa isa) {
  const BlockRounding round = block_rounding(isa);
#ifdef __x86_64__
  if (isa == Isa::kAvx2) return {round, multiply_avx2, multiply_any_avx2};
  if (isa == Isa::kAvxVnni) return {round, multiply_avx_vnni, multiply_any_avx_vnni};
  if (isa == Isa::kAvx512) return {round, multiply_avx512, multiply_any_avx512};
  if (isa >= Isa::kAvx512Vnni) return {round, multiply_avx512_vnni, multiply_any_avx512_vnni};
#elif defined(__aarch64__)
  if (isa >= Isa::kNeon) return {round, arm::integer_kernel(isa), arm::integer_kernel(isa)};
#endif
  return {round, multiply_portable, multiply_portable};
}

bool has_one_sum(const LinearWeights& layer) {
  const QuantSpec& spec = layer.weight.packed()->spec();
  return spec.format == NumberFormat::kInt8 && spec.group_size == kPerRow && !spec.is_affine() &&
         spec.scale_type == DType::kF32 && layer.inputs && layer.inputs->group_size == kPerRow;
}

void integer_linear(const IntegerKernels& kernels, ThreadPool& threads, const Tensor& input,
                    std::span<const Projection> projections, const Fusion& fusion) {
  const LinearWeights& first = *projections.front().layer;
  const QuantSpec& spec = first.inputs.value();
  const QuantizedInput quantized =
      quantize_input(threads, input, projections, kernels.round, fusion);
  const auto compute = [&](const Projection& projection, OutputBlock block) {
    const PackedMatrix& weight = *projection.layer->weight.packed();
    multiply_block(kernels, quantized, quantized.spans[&projection - projections.data()], weight,
                   block, *projection.output);
    if (spec.has_zero_point()) subtract_zero_points(quantized, weight, block, *projection.output);
  };
  for_output_blocks(threads, projections, compute, fusion.total);
}

void integer_linear_by_onednn(ThreadPool& threads, const Tensor& input,
                              std::span<const Projection> projections) {
  const LinearWeights& first = *projections.front().layer;
  const QuantSpec& spec = first.inputs.value();
  const QuantizedInput quantized = quantize_input(threads, input, projections);
  const uint8_t* codes = biased_codes(quantized, input.rows());
  auto& buffer = per_thread<std::vector<int32_t>>([] {});
  for (const Projection& projection : projections) {
    const PackedMatrix& weight = *projection.layer->weight.packed();
    int32_t* sums = at_least(buffer, (input.rows() + 1) * round_up(weight.rows(), kTileRows));
    onednn_integer_sums(threads, codes, input.rows() + 1, weight, sums);
    for_output_blocks(threads, {&projection, 1},
                      [&](const Projection& /*same*/, OutputBlock block) {
                        scale_sums(quantized, weight, sums, block, *projection.output);
                        if (spec.has_zero_point())
                          subtract_zero_points(quantized, weight, block, *projection.output);
                      });
  }
}

}  // namespace ingot::cpu
