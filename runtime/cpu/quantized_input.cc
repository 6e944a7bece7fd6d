#include "runtime/cpu/quantized_input.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>
#include <vector>

#include "core/arithmetic.h"
#include "core/quant/grids.h"
#include "runtime/cpu/lanes.h"
#include "runtime/cpu/scratch.h"

namespace ingot::cpu {
namespace {

// Fewer values would not repay a hand-over.
constexpr int64_t kFewestValues = 4096;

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

INGOT_VECTORIZED int32_t sum_of_codes(const int8_t* codes, int64_t count) {
  constexpr int64_t kHalfBlock = kBlockColumns / 2;
  int32_t sum = 0;
  for (int64_t i = 0; i < count; i += kHalfBlock)
    sum = std::accumulate(codes + i, codes + i + kHalfBlock, sum);
  return sum;
}

// Where a token's first entry lies, if it has `count` of them. The others follow a band apart.
int64_t first_entry(const QuantizedInput& input, int64_t token, int64_t count) {
  return token / input.band * input.band * count + token % input.band;
}

// Writes a token's spans in each distinct form. measure(first column, columns) gives the scale and
// the sum of some of its codes.
template <class Measure>
void write_spans(const QuantizedInput& input, int64_t token, const Measure& measure) {
  const int64_t width = input.blocks * kBlockColumns;
  const int64_t band = input.band;
  for (const InputSpans& spans : input.spans) {
    if (&*std::ranges::find(input.spans, spans.values, &InputSpans::values) != &spans) continue;
    const auto [length, sum_factor, scale_divisor] = spans.form;
    InputSpan* target = spans.values + first_entry(input, token, spans.count);
    for (int64_t first = 0; first < width; first += length, target += band) {
      const auto [scale, sum] = measure(first, std::min(length, width - first));
      *target = {scale_divisor == 1 ? scale : scale / static_cast<float>(scale_divisor),
                 sum_factor * sum};
    }
  }
}

void quantize_to_any_grid(const QuantizedInput& input, const float* values, int64_t token,
                          int8_t* target) {
  const int64_t columns = input.values.columns();
  const int64_t width = input.blocks * kBlockColumns;
  int8_t* codes = at_least(per_thread<std::vector<int8_t>>([] {}), width);
  Grid* grids = input.grids + token * input.spec.groups(columns);
  quantize_row(input.spec, values, columns, codes, grids);
  std::fill(codes + columns, codes + width, 0);
  for (int64_t first = 0; first < width; first += kBlockColumns)
    std::copy_n(codes + first, kBlockColumns, target + first * input.band);
  const int64_t group_length = input.spec.group_length(columns);
  write_spans(input, token, [=](int64_t first, int64_t count) {
    return InputSpan{grids[first / group_length].scale, sum_of_codes(codes + first, count)};
  });
}

void round_whole_blocks(const QuantizedInput& input, const float* values, int64_t token,
                        int8_t* target) {
  const int64_t stride = input.band * kBlockColumns;
  InputSpan* blocks = at_least(per_thread<std::vector<InputSpan>>([] {}), input.blocks);
  input.round(values, input.blocks, target, stride, blocks);
  write_spans(input, token, [=](uint64_t first, int64_t count) {
    const uint64_t block = first / kBlockColumns;
    if (count == kBlockColumns) return blocks[block];
    return InputSpan{blocks[block].scale,
                     sum_of_codes(target + block * stride + first % kBlockColumns, count)};
  });
}

}  // namespace

const BiasedLevels& levels_of(NumberFormat format) {
  static const auto kLevels = [] {
    std::array<BiasedLevels, kNumberFormats.size()> levels;
    for (size_t i = 0; i < levels.size(); ++i)
      levels[i] = with_format(kNumberFormats[i], [](auto traits) { return biased_levels(traits); });
    return levels;
  }();
  return kLevels[static_cast<int>(format)];
}

SpanForm span_form(const LinearWeights& layer) {
  const int64_t columns = layer.weight.columns();
  const QuantSpec& spec = layer.weight.packed()->spec();
  return {std::min(layer.inputs.value().group_length(columns), spec.group_length(columns)),
          spec.is_affine() ? 1 : -levels_of(spec.format).bias,
          facts_of(spec.format).integer_factor};
}

QuantizedInput::QuantizedInput(const Tensor& values, std::span<const Projection> projections,
                               int64_t band, BlockRounding round, const Fusion& fusion)
    : values(values),
      fusion(fusion),
      spec(projections.front().layer->inputs.value()),
      band(band),
      blocks(ceil_div(values.columns(), kBlockColumns)),
      round(spec == grids::kBlockInt8 && values.columns() % kBlockColumns == 0 ? round : nullptr) {
  const int64_t readable = values.rows() + kSpareTokens;
  codes =
      aligned_at_least(per_thread<std::vector<int8_t>>([] {}), readable * blocks * kBlockColumns);
  grids = this->round != nullptr ? nullptr
                                 : at_least(per_thread<std::vector<Grid>>([] {}),
                                            values.rows() * spec.groups(values.columns()));

  const std::span all(at_least(per_thread<std::vector<InputSpans>>([] {}), std::ssize(projections)),
                      projections.size());
  int64_t total = 0;
  for (size_t i = 0; i < all.size(); ++i) {
    const SpanForm form = span_form(*projections[i].layer);
    all[i] = {form, ceil_div(values.columns(), form.length)};
    total += readable * all[i].count;
  }
  InputSpan* unused = at_least(per_thread<std::vector<InputSpan>>([] {}), total);
  for (InputSpans& own : all) {
    own.values = std::exchange(unused, unused + readable * own.count);
    own.values = std::ranges::find(all, own.form, &InputSpans::form)->values;
  }
  spans = all;
}

void QuantizedInput::quantize(int64_t token) const {
  const float* row = values.row(token);
  if (fusion.fill_row) {
    float* own = aligned_at_least(per_thread<std::vector<float>>([] {}), values.columns());
    fusion.fill_row(token, own);
    row = own;
  }
  int8_t* target = codes + first_entry(*this, token, blocks) * kBlockColumns;
  (round != nullptr ? round_whole_blocks : quantize_to_any_grid)(*this, row, token, target);
}

// A band's tokens share cache lines, so one thread takes them all.
void QuantizedInput::quantize_all(ThreadPool& threads) const {
  const int64_t tokens = values.rows();
  const Lanes::Sizes sizes = {ceil_div(kFewestValues, band * blocks * kBlockColumns)};
  for_each_piece(threads, ceil_div(tokens, band), sizes, [&](int64_t begin, int64_t end) {
    for (int64_t token = begin * band; token < std::min(tokens, end * band); ++token)
      quantize(token);
  });
}

}  // namespace ingot::cpu
