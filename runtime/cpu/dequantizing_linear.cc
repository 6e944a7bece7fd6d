// A vector holds one column of a tile, or part of one, so no sum crosses lanes. Each output is one
// chain of fused multiply-adds along its row, whatever the target and the number of tokens.

#include "runtime/cpu/dequantizing_linear.h"

#include <algorithm>
#include <vector>

#include "runtime/cpu/output_blocks.h"
#include "runtime/cpu/scratch.h"
#include "runtime/cpu/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/cpu/dequantizing_linear.cc"
#include <hwy/foreach_target.h>

#include "runtime/cpu/simd_inl.h"

HWY_BEFORE_NAMESPACE();
namespace ingot::cpu::HWY_NAMESPACE {
namespace {

enum class Decoder : uint8_t { kInt4, kInt4ThenE4m3, kInt8, kE4m3, kE2m1, kListed };

constexpr int kParts = kTileRows / kLanes;  // Vectors in one column of a tile.
// A panel is two vectors wide or more, so that an input that has been loaded serves twice.
constexpr int kPanelTiles = kParts == 1 ? 2 : 1;
constexpr int kPanelParts = kPanelTiles * kParts;
constexpr int64_t kPanelRows = kPanelTiles * kTileRows;
constexpr int64_t kPanelColumns = 256 / kPanelTiles;
// Where each multiply-add is a call, a panel costs little beside them.
constexpr int64_t kFewestPanelTokens = HWY_NATIVE_FMA ? 3 : 0;
// Fewer tokens go through this many tiles at once, so that no chain waits for its last product.
constexpr int kTokenTiles = kParts <= 2 ? 2 : 1;
constexpr int kPanelTokens = (kLanes == 16 ? 24 : 12) / kPanelParts;
constexpr int64_t kPrefetchBytes = 2048;
// Where each multiply-add is a call, unrolling gains nothing and makes the library larger.
constexpr int kLineUnroll = HWY_NATIVE_FMA ? 32 : 1;

template <Decoder kDecoder>
constexpr int kColumnsPerLine = kDecoder == Decoder::kInt8 || kDecoder == Decoder::kE4m3 ? 4 : 8;

using Words = hn::RebindToSigned<Floats>;
using Bytes = hn::Repartition<uint8_t, Floats>;

HWY_INLINE Vector signed_byte(hn::Vec<Words> lanes, int index) {
  return hn::ConvertTo(kFloats, hn::ShiftRight<24>(hn::ShiftLeftSame(lanes, 24 - 8 * index)));
}

// Adding 1.5 * 2^20 binades leaves f32 three bits of mantissa. Values are within E4M3's range. The
// products are exact, so it does not matter whether they are fused.
HWY_INLINE Vector round_to_e4m3(Vector value) {
  const Vector binade = hn::Max(hn::And(value, splat(kInfinity)), splat(0x1p-6f));
  return hn::NegMulAdd(binade, splat(0x1.8p20f), hn::MulAdd(binade, splat(0x1.8p20f), value));
}

HWY_INLINE Vector one_of_sixteen(const float* values, hn::Vec<Words> index) {
  if constexpr (kLanes == 16) {
    return hn::TableLookupLanes(load(values), hn::IndicesFromVec(kFloats, index));
  } else if constexpr (kLanes == 8) {
    return hn::TwoTablesLookupLanes(kFloats, load(values), load(values + 8),
                                    hn::IndicesFromVec(kFloats, index));
  } else {
    return hn::GatherIndex(kFloats, values, index);
  }
}

// Null unless the format is a formats::Listed.
HWY_INLINE const float* listed_values(NumberFormat format) {
  return with_format(format, []<class Format>(Format) -> const float* {
    if constexpr (requires { Format::kValues; }) return Format::kValues.data();
    return nullptr;
  });
}

// What the decoder's raw numbers are multiplied by, and what is then added.
struct Scaling {
  Vector factor;
  Vector addend;
  const float* listed = nullptr;  // A listed format's values, which are then the raw numbers.
};

template <Decoder kDecoder>
HWY_INLINE Scaling load_scaling(const PackedMatrix& weight, int64_t index) {
  const Tensor& scales = weight.scales();
  const float outer = weight.spec().tensor_scale;
  if constexpr (kDecoder == Decoder::kE2m1) {
    const bool mx = scales.dtype() == DType::kE8m0;
    return {
        mx ? hn::Mul(load(scales.data<E8m0>() + index), splat(0.5f))
           : hn::Mul(load_as_f16(scales.data<E4m3>() + index), splat(outer * (kE4m3OverF16 / 2))),
        splat(0)};
  }
  Vector scale = scales.dtype() == DType::kF16 ? load(scales.data<F16>() + index)
                                               : load(scales.data() + index);
  if constexpr (kDecoder == Decoder::kListed)
    return {scale, splat(0), listed_values(weight.spec().format)};
  if (kDecoder == Decoder::kE4m3) scale = hn::Mul(scale, splat(kE4m3OverF16));
  if (kDecoder == Decoder::kInt4ThenE4m3) scale = hn::Div(scale, splat(outer));
  const Vector offset = weight.offsets() ? load(weight.offsets().data() + index) : splat(0);
  return {scale, fnma(scale, splat(8), offset)};  // A nibble is its code plus 8.
}

// Column `j` of a line, for the rows of one part.
template <Decoder kDecoder>
HWY_INLINE Vector decode(const uint8_t* line, int part, int j, const Scaling& scaling) {
  if constexpr (kDecoder == Decoder::kE4m3) {
    return hn::Mul(load_as_f16(reinterpret_cast<const E4m3*>(line) + j * kTileRows + part * kLanes),
                   scaling.factor);
  }
  const auto bytes = hn::LoadU(Bytes(), line + part * kLanes * 4);
  const auto lanes = hn::BitCast(Words(), bytes);
  if constexpr (kDecoder == Decoder::kInt8) return hn::Mul(signed_byte(lanes, j), scaling.factor);
  if constexpr (kDecoder == Decoder::kE2m1) {
    const auto doubled = hn::Dup128VecFromValues(hn::RebindToSigned<Bytes>(), 0, 1, 2, 3, 4, 6, 8,
                                                 12, 0, -1, -2, -3, -4, -6, -8, -12);
    const auto nibbles =
        hn::And(j < 4 ? lanes : hn::ShiftRight<4>(lanes), hn::Set(Words(), 0x0F0F0F0F));
    return hn::Mul(signed_byte(hn::TableLookupBytes(doubled, nibbles), j % 4), scaling.factor);
  }
  const auto nibble =
      hn::And(hn::ShiftRightSame(lanes, j % 4 * 8 + j / 4 * 4), hn::Set(Words(), 15));
  if constexpr (kDecoder == Decoder::kListed)
    return hn::Mul(one_of_sixteen(scaling.listed, nibble), scaling.factor);
  const Vector value = fma(hn::ConvertTo(kFloats, nibble), scaling.factor, scaling.addend);
  return kDecoder == Decoder::kInt4ThenE4m3 ? round_to_e4m3(value) : value;
}

// Hands sink.take() the columns [first, end) of kTiles tiles, in order, and each as its vectors.
// Both ends lie between lines.
template <Decoder kDecoder, int kTiles, class Sink>
HWY_INLINE void decode_columns(const PackedMatrix& weight, int64_t first_tile, int64_t first,
                               int64_t end, Sink& sink) {
  constexpr int kColumns = kColumnsPerLine<kDecoder>;
  constexpr int kVectors = kTiles * kParts;
  const int64_t length = weight.spec().group_length(weight.columns());
  const int64_t tile_bytes = weight.codes().columns();
  const int64_t wrap = (tile_bytes - kPrefetchBytes) / kLineBytes * kColumns;
  int64_t tiles[kTiles];
  const uint8_t* lines[kTiles];
  for (int i = 0; i < kTiles; ++i) {
    // Past the matrix's end, its last tile stands in.
    tiles[i] = std::min(first_tile + i, weight.codes().rows() - 1);
    lines[i] = weight.codes().row<uint8_t>(tiles[i]) + first / kColumns * kLineBytes;
  }
  for (int64_t column = first, group = first / length; column < end; ++group) {
    Scaling scalings[kVectors];
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      scalings[v] = load_scaling<kDecoder>(weight, tiles[v / kParts] * weight.scales().columns() +
                                                       group * kTileRows + v % kParts * kLanes);
    }
    for (; column < std::min(end, (group + 1) * length); column += kColumns) {
#pragma GCC unroll kLineUnroll
      for (int i = 0; i < kVectors * kColumns; ++i) {
        // With 16 registers, only one vector's codes and scaling fit at a time.
        const int v = kLanes == 16 ? i % kVectors : i / kColumns;
        const int j = kLanes == 16 ? i / kVectors : i % kColumns;
        sink.take(column, j, v, decode<kDecoder>(lines[v / kParts], v % kParts, j, scalings[v]));
      }
      // Near a tile's end, fetch from the one that takes its place next, past those in use.
      const int64_t ahead = kPrefetchBytes + (column >= wrap ? (kTiles - 1) * tile_bytes : 0);
      for (const uint8_t*& line : lines) {
        __builtin_prefetch(line + ahead);
        line += kLineBytes;
      }
    }
  }
}

// Multiplies by one token as it goes.
struct TokenSink {
  const float* x;
  Vector sums[kTokenTiles * kParts];

  HWY_INLINE void take(int64_t column, int j, int vector, Vector weights) {
    sums[vector] = fma(weights, splat(x[column + j]), sums[vector]);
  }
};

struct PanelSink {
  float* panel;  // [kPanelColumns, kPanelRows]

  HWY_INLINE void take(int64_t column, int j, int vector, Vector weights) const {
    store(weights, panel + (column % kPanelColumns + j) * kPanelRows + vector * kLanes);
  }
};

// y[tokens, kPanelRows] += x[tokens, columns] * panel[columns, kPanelRows], for up to kTokens.
template <int kTokens = kPanelTokens>
void add_panel(const float* x, int64_t stride, int64_t tokens, const float* panel, int64_t columns,
               float* y) {
  if constexpr (kTokens > 1) {
    if (tokens < kTokens) return add_panel<kTokens - 1>(x, stride, tokens, panel, columns, y);
  }
  Vector sums[kTokens * kPanelParts];
#pragma GCC unroll 24
  for (int i = 0; i < kTokens * kPanelParts; ++i) sums[i] = load(y + i * kLanes);
  for (int64_t k = 0; k < columns; ++k) {
#pragma GCC unroll 24
    for (int i = 0; i < kTokens * kPanelParts; ++i) {
      sums[i] = fma(load(panel + k * kPanelRows + i % kPanelParts * kLanes),
                    splat(x[i / kPanelParts * stride + k]), sums[i]);
    }
  }
#pragma GCC unroll 24
  for (int i = 0; i < kTokens * kPanelParts; ++i) store(sums[i], y + i * kLanes);
}

// All the tokens, in even shares, since a small last one would leave the multipliers waiting.
INGOT_KERNEL HWY_NOINLINE void add_panel_to_all(const float* x, int64_t stride, int64_t tokens,
                                                const float* panel, int64_t columns, float* y) {
  for (int64_t token = 0, left = ceil_div(tokens, kPanelTokens); left > 0; --left) {
    const int64_t count = (tokens - token) / left;
    add_panel(x + token * stride, stride, count, panel, columns, y + token * kPanelRows);
    token += count;
  }
}

// How many outputs multiply_tiles() computes.
constexpr int64_t outputs_at_once(int64_t tokens) {
  return tokens < kFewestPanelTokens ? kTokenTiles * kTileRows : kPanelRows;
}

// The rows of x are padded with zeros to whole lines. y is [tokens, outputs_at_once(tokens)].
template <Decoder kDecoder>
INGOT_KERNEL void multiply_tiles(const float* x, int64_t width, int64_t tokens,
                                 const PackedMatrix& weight, int64_t tile, float* y) {
  if (kFewestPanelTokens > 0 && tokens < kFewestPanelTokens) {
    for (int64_t token = 0; token < tokens; ++token) {
      TokenSink sink = {x + token * width, {}};
      for (Vector& sum : sink.sums) sum = splat(0);  // On Arm, braces leave a Vector unset.
      decode_columns<kDecoder, kTokenTiles>(weight, tile, 0, width, sink);
#pragma GCC unroll 4
      for (int v = 0; v < kTokenTiles * kParts; ++v)
        store(sink.sums[v], y + token * outputs_at_once(tokens) + v * kLanes);
    }
    return;
  }
  alignas(64) float panel[kPanelColumns * kPanelRows];
  std::fill_n(y, tokens * kPanelRows, 0.0f);
  for (int64_t first = 0; first < width; first += kPanelColumns) {
    const int64_t end = std::min(width, first + kPanelColumns);
    const PanelSink sink = {panel};
    decode_columns<kDecoder, kPanelTiles>(weight, tile, first, end, sink);
    add_panel_to_all(x + first, width, tokens, panel, end - first, y);
  }
}

// The same for any grid, by way of its rows' values, with y as [tokens, kPanelRows]. It is for
// grids that are meant to multiply integers, and is several times slower for a few tokens.
INGOT_KERNEL void multiply_rows(const float* x, int64_t width, int64_t tokens,
                                const PackedMatrix& weight, int64_t tile, float* y) {
  const int64_t columns = weight.columns();
  const int64_t rows = std::min(kPanelRows, weight.rows() - tile * kTileRows);
  auto& buffer = per_thread<std::vector<float>>([] {});
  float* values = at_least(buffer, rows * columns);
  weight.dequantize(tile * kTileRows, rows, values);
  alignas(64) float panel[kPanelColumns * kPanelRows] = {};
  std::fill_n(y, tokens * kPanelRows, 0.0f);
  for (int64_t first = 0; first < columns; first += kPanelColumns) {
    const int64_t count = std::min(kPanelColumns, columns - first);
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t i = 0; i < count; ++i)
        panel[i * kPanelRows + row] = values[row * columns + first + i];
    }
    add_panel_to_all(x + first, width, tokens, panel, count, y);
  }
}

auto multiplier_of(const QuantSpec& spec) {
  if (spec.format_version() > 1) return multiply_rows;
  switch (spec.format) {
    case NumberFormat::kInt4:
      return multiply_tiles<Decoder::kInt4>;
    case NumberFormat::kInt8:
      return multiply_tiles<Decoder::kInt8>;
    case NumberFormat::kE4m3:
      return multiply_tiles<Decoder::kE4m3>;
    case NumberFormat::kE2m1:
      return multiply_tiles<Decoder::kE2m1>;
    default:
      return listed_values(spec.format) != nullptr ? multiply_tiles<Decoder::kListed>
                                                   : multiply_rows;
  }
}

INGOT_KERNEL void multiply_block(const Tensor& input, const PackedMatrix& weight, OutputBlock block,
                                 Tensor& output) {
  const QuantSpec& spec = weight.spec();
  const bool twice = spec.then_e4m3 && spec.tensor_scale > 0;
  const auto multiply = twice ? multiply_tiles<Decoder::kInt4ThenE4m3> : multiplier_of(spec);
  const float outer = twice ? spec.tensor_scale : 1;
  const int64_t step = multiply == multiply_rows ? kPanelRows : outputs_at_once(block.tokens);
  auto& buffer = per_thread<std::vector<float>>([] {});
  float* y = at_least(buffer, block.tokens * step);
  const int64_t end = block.first_output + block.outputs;
  for (int64_t first = block.first_output; first < end; first += step) {
    multiply(input.row(block.first_token), input.columns(), block.tokens, weight, first / kTileRows,
             y);
    for (int64_t token = 0; token < block.tokens; ++token) {
      float* target = output.row(block.first_token + token) + first;
      for (int64_t i = 0; i < std::min(step, end - first); ++i)
        target[i] = y[token * step + i] * outer;
    }
  }
}

}  // namespace
}  // namespace ingot::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ingot::cpu {

void dequantizing_linear(Isa isa, ThreadPool& threads, const Tensor& input,
                         std::span<const Projection> projections) {
  Tensor padded;
  if (const int64_t width = round_up(input.columns(), 8); width != input.columns()) {
    padded = Tensor::zeros(DType::kF32, {input.rows(), width});
    for (int64_t row = 0; row < input.rows(); ++row)
      std::copy_n(input.row(row), input.columns(), padded.row(row));
  }
  const auto multiply = INGOT_FOR_ISA(isa, multiply_block);
  const auto compute = [&](const Projection& projection, const OutputBlock& block) {
    multiply(padded ? padded : input, *projection.layer->weight.packed(), block,
             *projection.output);
  };
  for_output_blocks(threads, projections, std::cref(compute));
}

}  // namespace ingot::cpu
#endif
