#include "runtime/cpu/integer_linear.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <vector>

#include "core/arithmetic.h"
#include "core/quant/grids.h"
#include "runtime/cpu/onednn.h"
#include "runtime/cpu/output_blocks.h"
#include "runtime/cpu/scratch.h"

namespace ingot::cpu {
namespace {

// The input as kernels read it. Its sizes are those of IntegerProduct.
struct QuantizedInput {
  int64_t columns;
  int64_t blocks;
  int64_t blocks_per_span;
  int64_t spans;
  int64_t groups;
  int8_t* codes;
  Grid* grids;  // [tokens, groups]
  InputSpan* input_spans;
};

INGOT_VECTORIZED void quantize_token(const QuantSpec& spec, NumberFormat weight_format,
                                     const float* values, const QuantizedInput input,
                                     int64_t token) {
  int8_t* codes = input.codes + token * input.blocks * kBlockColumns;
  Grid* grids = input.grids + token * input.groups;
  quantize_row(spec, values, input.columns, codes, grids);
  std::fill(codes + input.columns, codes + input.blocks * kBlockColumns, 0);

  const auto factor = static_cast<float>(facts_of(weight_format).integer_factor);
  const int32_t bias =
      weight_format == NumberFormat::kE2m1 ? kBiasedE2m1[0] : -lowest_code(weight_format);
  const int64_t blocks_per_group = spec.group_length(input.columns) / kBlockColumns;
  for (int64_t span = 0, block = 0, group = 0; span < input.spans; ++span) {
    if (block == (group + 1) * blocks_per_group) ++group;
    int32_t sum = 0;
    for (; block < std::min(input.blocks, (span + 1) * input.blocks_per_span); ++block) {
      sum += std::accumulate(codes + block * kBlockColumns, codes + (block + 1) * kBlockColumns, 0);
    }
    input.input_spans[token * input.spans + span] = {grids[group].scale / factor, -bias * sum};
  }
}

// The result views buffers of the calling thread, until its next call.
QuantizedInput quantize_input(ThreadPool& threads, const Tensor& values, const QuantSpec& spec,
                              const QuantSpec& weight_spec, BlockRounding round = nullptr,
                              const Fusion& fusion = {}) {
  auto& codes = per_thread<std::vector<int8_t>>([] {});
  auto& token_grids = per_thread<std::vector<Grid>>([] {});
  auto& spans = per_thread<std::vector<InputSpan>>([] {});
  const int64_t tokens = values.rows();
  const int64_t columns = values.columns();
  const int64_t span = std::min(spec.group_length(columns), weight_spec.group_length(columns));
  QuantizedInput input = {.columns = columns,
                          .blocks = ceil_div(columns, kBlockColumns),
                          .blocks_per_span = span / kBlockColumns,
                          .spans = ceil_div(columns, span),
                          .groups = spec.groups(columns)};
  input.codes = at_least(codes, tokens * input.blocks * kBlockColumns);
  input.grids = at_least(token_grids, tokens * input.groups);
  input.input_spans = at_least(spans, tokens * input.spans);
  const bool is_usual = round != nullptr && spec == grids::kBlockInt8 &&
                        is_integer(weight_spec.format) && columns % kBlockColumns == 0;
  threads.for_ranges(tokens, columns, [&](int64_t begin, int64_t end) {
    for (int64_t token = begin; token < end; ++token) {
      if (fusion.fill_row) fusion.fill_row(token);
      if (is_usual) {
        round(values.row(token), input.blocks, -lowest_code(weight_spec.format),
              input.codes + token * columns, input.input_spans + token * input.spans);
      } else {
        quantize_token(spec, weight_spec.format, values.row(token), input, token);
      }
    }
  });
  return input;
}

Codes codes_of(NumberFormat format) {
  switch (format) {
    case NumberFormat::kInt4:
      return Codes::kInt4;
    case NumberFormat::kInt8:
      return Codes::kInt8;
    case NumberFormat::kE2m1:
      return Codes::kE2m1;
    default:
      refuse_format(format);
  }
}

void multiply_block(IntegerKernel kernel, const QuantizedInput& input, const PackedMatrix& weight,
                    const OutputBlock& block, Tensor& output) {
  const int64_t groups = weight.scales().shape()[1];
  const uint64_t spans_per_group =
      weight.spec().group_size / (input.blocks_per_span * kBlockColumns);
  const auto run = [&](int64_t tile, int64_t tiles, float* target, int64_t stride) {
    const Tensor& scales = weight.scales();
    kernel({.inputs = input.codes + block.first_token * input.blocks * kBlockColumns,
            .input_spans = input.input_spans + block.first_token * input.spans,
            .tokens = block.tokens,
            .codes = weight.codes().row<uint8_t>(tile),
            .scales = scales.bytes().data() + tile * scales.columns() * size_of(scales.dtype()),
            .tiles = tiles,
            .is_followed = block.is_followed,
            .kind = codes_of(weight.spec().format),
            .scale_bytes = static_cast<int>(size_of(scales.dtype())),
            .blocks = input.blocks,
            .blocks_per_span = input.blocks_per_span,
            .spans = input.spans,
            .groups = groups,
            .group_shift = groups == 1 ? 31 : std::countr_zero(spans_per_group),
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
  IntegerKernels kernels = {block_rounding(isa), multiply_portable};
#ifdef __x86_64__
  if (isa == Isa::kAvx2) kernels.multiply = multiply_avx2;
  if (isa == Isa::kAvxVnni) kernels.multiply = multiply_avx_vnni;
  if (isa == Isa::kAvx512) kernels.multiply = multiply_avx512;
  if (isa >= Isa::kAvx512Vnni) kernels.multiply = multiply_avx512_vnni;
#endif
  return kernels;
}

bool has_one_sum(const LinearWeights& layer) {
  const QuantSpec& spec = layer.weight.packed()->spec();
  return spec.format == NumberFormat::kInt8 && spec.group_size == kPerRow &&
         spec.scale_type == DType::kF32 && layer.inputs && layer.inputs->group_size == kPerRow;
}

void integer_linear(const IntegerKernels& kernels, ThreadPool& threads, const Tensor& input,
                    std::span<const Projection> projections, const Fusion& fusion) {
  const LinearWeights& first = *projections.front().layer;
  const QuantSpec& spec = first.inputs.value();
  const QuantizedInput quantized =
      quantize_input(threads, input, spec, first.weight.packed()->spec(), kernels.round, fusion);
  const auto compute = [&](const Projection& projection, OutputBlock block) {
    const PackedMatrix& weight = *projection.layer->weight.packed();
    multiply_block(kernels.multiply, quantized, weight, block, *projection.output);
    if (spec.has_zero_point()) subtract_zero_points(quantized, weight, block, *projection.output);
  };
  for_output_blocks(threads, projections, compute, fusion.total);
}

void integer_linear_by_onednn(ThreadPool& threads, const Tensor& input,
                              std::span<const Projection> projections) {
  const LinearWeights& first = *projections.front().layer;
  const QuantSpec& spec = first.inputs.value();
  const QuantizedInput quantized =
      quantize_input(threads, input, spec, first.weight.packed()->spec());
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
