#include "runtime/cpu/integer_linear.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <functional>
#include <memory>
#include <thread>
#include <vector>

#include "core/arithmetic.h"
#include "runtime/cpu/arm/kernels.h"
#include "runtime/cpu/onednn.h"
#include "runtime/cpu/output_blocks.h"
#include "runtime/cpu/processor.h"
#include "runtime/cpu/quantized_input.h"
#include "runtime/cpu/scratch.h"

namespace ingot::cpu {
namespace {

// Fewer tokens are quicker without a panel, where the direct kernel has a loop for several.
constexpr int64_t kFewestBandedTokens = 9;
constexpr int64_t kFewestBandedTokensOfAnyGrid = 3;
// How much of its weights a thread fetches before it rounds the input, and at most while others do.
constexpr int64_t kFirstFetchedBytes = 8 << 10;
constexpr int64_t kMostFetchedBytes = 256 << 10;

bool is_plain(const QuantSpec& spec) {
  return spec.format_version() == 1 && is_integer(spec.format);
}

bool takes_bands(const IntegerKernels& kernels, int64_t tokens,
                 std::span<const Projection> projections) {
  if (kernels.multiply_bands == nullptr || tokens < kFewestBandedTokensOfAnyGrid) return false;
  bool gains = tokens >= kFewestBandedTokens;
  for (const auto& [layer, output] : projections) {
    const int64_t span = span_form(*layer).length;
    if (span > kLongestBandedSpan && span < layer->weight.columns()) return false;
    gains = gains || !is_plain(layer->weight.packed()->spec());
  }
  return gains;
}

bool takes_streams(const QuantizedInput& input, std::span<const Projection> projections) {
  for (size_t i = 0; i < projections.size(); ++i) {
    if (input.spans[i].form.length != kBlockColumns ||
        projections[i].layer->weight.packed()->spec().is_affine())
      return false;
  }
  return input.values.rows() == 1;
}

// Rounds a few tokens from within the product's own loop. That saves waking the threads twice, and
// those that find no token left keep the memory busy with their first weights meanwhile.
class JointRounding {
 public:
  explicit JointRounding(const QuantizedInput& input) : input_(input) {}

  // Returns when every token is rounded. The thread will go on with that block.
  void finish_before(const PackedMatrix& weight, const OutputBlock& block) {
    const int64_t tokens = input_.values.rows();
    const auto is_done = [&] { return done_.load(std::memory_order_acquire) == tokens; };
    if (is_done()) return;
    const Tensor& codes = weight.codes();
    std::span ahead = codes.bytes().subspan(block.first_output / kTileRows * codes.columns());
    ahead = ahead.first(std::min(std::ssize(ahead), kMostFetchedBytes));
    const auto fetch = [&] {
      const int64_t bytes = std::min(std::ssize(ahead), kFirstFetchedBytes);
      for (int64_t at = 0; at < bytes; at += kLineBytes) __builtin_prefetch(&ahead[at], 0, 2);
      ahead = ahead.subspan(bytes);
    };
    int64_t token = claimed_++;
    fetch();
    for (; token < tokens; token = claimed_++) {
      // Even if rounding throws, nobody may wait for ever.
      const auto count = [](std::atomic<int64_t>* done) { ++*done; };
      const std::unique_ptr<std::atomic<int64_t>, decltype(count)> counted(&done_);
      input_.quantize(token);
    }
    while (!is_done()) ahead.empty() ? std::this_thread::yield() : fetch();
  }

 private:
  const QuantizedInput& input_;
  alignas(kLineBytes) std::atomic<int64_t> claimed_ = 0;
  std::atomic<int64_t> done_ = 0;
};

ScaleType scale_type_of(const QuantSpec& spec) {
  if (spec.scale_bits != 0) return ScaleType::kTwoLevels;
  if (spec.scale_type == DType::kE8m0) return ScaleType::kE8m0;
  return spec.scale_type == DType::kF16 ? ScaleType::kF16 : ScaleType::kF32;
}

void multiply_block(IntegerKernel kernel, const QuantizedInput& input, const InputSpans& spans,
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
  Fetching fetching = this_processor().fetching;
  fetching.bytes_ahead /= static_cast<int32_t>(block.streams);
  const auto run = [&](int64_t tile, int64_t tiles, float* target, int64_t stride) {
    const auto from_tile = [tile](const Tensor& part) -> const void* {
      return part ? part.bytes().data() + tile * part.columns() * size_of(part.dtype()) : nullptr;
    };
    kernel({.inputs = input.codes + block.first_token * input.blocks * kBlockColumns,
            .input_spans = spans.values + block.first_token * spans.count,
            .tokens = block.tokens,
            .codes = parts.codes.row<uint8_t>(tile),
            .scales = from_tile(parts.scales),
            .offsets = from_tile(parts.offsets),
            .scale_units = from_tile(parts.scale_units),
            .offset_units = from_tile(parts.offset_units),
            .tiles = tiles,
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
            .output_stride = stride,
            .stream_tiles = block.streams > 1 ? block.stream_stride / kTileRows : 0,
            .is_plain = is_plain(spec),
            .first_level_bytes = this_processor().first_level_bytes,
            .fetching = fetching});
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
  const int64_t streams = this_processor().streams;
  if (isa == Isa::kAvx2) return {round, multiply_avx2, multiply_bands_avx2, kAvx2Band, streams};
  if (isa == Isa::kAvxVnni)
    return {round, multiply_avx_vnni, multiply_bands_avx_vnni, kAvx2Band, streams};
  if (isa == Isa::kAvx512)
    return {round, multiply_avx512, multiply_bands_avx512, kAvx512Band, streams};
  if (isa >= Isa::kAvx512Vnni)
    return {round, multiply_avx512_vnni, multiply_bands_avx512_vnni, kAvx512Band, streams};
#elif defined(__aarch64__)
  if (isa >= Isa::kNeon) return {round, arm::integer_kernel(isa)};
#endif
  return {round, multiply_portable};
}

bool has_one_sum(const LinearWeights& layer) {
  const QuantSpec& spec = layer.weight.packed()->spec();
  return spec.format == NumberFormat::kInt8 && spec.group_size == kPerRow && !spec.is_affine() &&
         spec.scale_type == DType::kF32 && layer.inputs && layer.inputs->group_size == kPerRow;
}

void integer_linear(const IntegerKernels& kernels, ThreadPool& threads, const Tensor& input,
                    std::span<const Projection> projections, const Fusion& fusion) {
  const bool is_banded = takes_bands(kernels, input.rows(), projections);
  const bool has_few_tokens = !is_banded && input.rows() < kFewestBandedTokens;
  const QuantizedInput quantized(input, projections, is_banded ? kernels.band : 1, kernels.round,
                                 fusion);
  JointRounding rounding(quantized);
  if (!has_few_tokens) quantized.quantize_all(threads);
  const auto compute = [&](const Projection& projection, const OutputBlock& block) {
    const PackedMatrix& weight = *projection.layer->weight.packed();
    if (has_few_tokens) rounding.finish_before(weight, block);
    multiply_block(is_banded ? kernels.multiply_bands : kernels.multiply, quantized,
                   quantized.spans[&projection - projections.data()], weight, block,
                   *projection.output);
    for (int64_t stream = 0; stream < block.streams && quantized.spec.has_zero_point(); ++stream)
      subtract_zero_points(quantized, weight, block.of_stream(stream), *projection.output);
  };
  const Grain grain = {quantized.band, has_few_tokens ? kTileRows : 2 * kTileRows,
                       takes_streams(quantized, projections) ? kernels.streams : 1};
  for_output_blocks(threads, projections, std::cref(compute), grain, fusion.total);
}

void integer_linear_by_onednn(ThreadPool& threads, const Tensor& input,
                              std::span<const Projection> projections) {
  const Fusion none;
  const QuantizedInput quantized(input, projections, 1, nullptr, none);
  quantized.quantize_all(threads);
  const uint8_t* codes = biased_codes(quantized, input.rows());
  auto& buffer = per_thread<std::vector<int32_t>>([] {});
  for (const Projection& projection : projections) {
    const PackedMatrix& weight = *projection.layer->weight.packed();
    int32_t* sums = at_least(buffer, (input.rows() + 1) * round_up(weight.rows(), kTileRows));
    onednn_integer_sums(threads, codes, input.rows() + 1, weight, sums);
    const auto scale = [&](const Projection& /*same*/, const OutputBlock& block) {
      scale_sums(quantized, weight, sums, block, *projection.output);
      if (quantized.spec.has_zero_point())
        subtract_zero_points(quantized, weight, block, *projection.output);
    };
    for_output_blocks(threads, {&projection, 1}, std::cref(scale));
  }
}

}  // namespace ingot::cpu
