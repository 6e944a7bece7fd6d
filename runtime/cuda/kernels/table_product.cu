// Products with weights that have a CodeTable. Those with a scale in each block and no offsets have
// an unrolled integer kernel for each width. One kernel serves all others, and one all float
// inputs.

#include <type_traits>

#include "runtime/cuda/kernels/product.h"
#include "runtime/cuda/kernels/split_product.cuh"
#include "runtime/cuda/kernels/table_formats.cuh"

namespace ingot::cuda {
namespace {

// A format as BlockMultiplier reads it. A kBits of 6 serves 5 bits too.
template <int kBits>
class TableFormat {
 public:
  static constexpr bool kMayHaveUnits = true;
  static constexpr bool kHasManyPieces = kBits == 3 || kBits == 6;
  static constexpr bool kIsLean = false;

  __device__ explicit TableFormat(const Product& a) : a_(a), codes_(a.code_table), scales_(a) {}
  __device__ int shift() const { return kBits == 6 ? a_.code_table.shift : 0; }
  __device__ void unpack(const uint8_t* codes, int block, uint32_t (&a)[4]) const {
    codes_.unpack<kBits>(codes + block * (kBits == 6 ? a_.block_bytes : 64 * kBits), a);
  }
  template <class View>
  __device__ float2 scale_pair(const View& view, int tile, int quad, int step) const {
    return scales_.pair(view.scales(tile) + (4 * quad + step) * a_.group_bytes,
                        view.scale_units(tile, 4 * quad));
  }

 private:
  const Product& a_;
  TableCodes codes_;
  ShortScales scales_;
};

// For any grid, by int8 inputs if Sum is int and by f16 inputs if it is float. The tensor cores add
// up a span, which is then scaled. A product with weights of 1 gives the sums of the inputs, which
// offsets multiply. A group of 16 is a block in which the other half's inputs are zeros.
template <class Sum, WarpShape kWarpShape>
class AnyMultiplier {
 public:
  static constexpr WarpShape kShape = kWarpShape;
  static constexpr bool kIntegers = std::is_same_v<Sum, int>;
  static constexpr bool kMayHaveUnits = true;
  using View = StageView<kShape, kIntegers>;

  float sums[kShape.tiles][kShape.records][4] = {};

  __device__ explicit AnyMultiplier(const Product& a) : a_(a), codes_(a.code_table), scales_(a) {}
  __device__ static float unit() { return 1; }

  __device__ void add(const View& view, const ProductMatrix& /*matrix*/) {
    const int parts = 1 << a_.group_shift < kBlockColumns ? 2 : 1;
    INGOT_UNROLL(1)
    for (int block = 0; block < view.blocks; ++block) {
      Weights weights[kShape.tiles];
#pragma unroll
      for (int tile = 0; tile < kShape.tiles; ++tile)
        unpack(view.codes(tile) + block * a_.block_bytes, weights[tile]);
      const int done = view.first_block + block + 1;
      INGOT_UNROLL(1)
      for (int part = 0; part < parts; ++part) {
        add_part(view, block, weights, parts == 1 || lane_index() % 4 / 2 == part);
        if ((done & a_.span_mask) == 0 || done == a_.blocks)
          end_span(view, block, view.group_of(block) + part);
      }
    }
  }

 private:
  // The left operands of one block: one of int8, or two of f16.
  using Weights = uint32_t[kIntegers ? 1 : 2][4];
  using Inputs = View::Inputs;

  __device__ void unpack(const uint8_t* block, Weights& weights) const {
    codes_.unpack_any(block, weights[0]);
    if constexpr (!kIntegers) {
      // Under a high byte of 0x64, an i8 whose top bit is flipped makes an f16 of 1152 more than
      // it.
      const float step = std::bit_cast<float>((127 - a_.code_table.shift) << 23);
      const float start = -1152 * step - static_cast<float>(a_.code_table.zero_point);
      const auto values_of_even_bytes = [&](uint32_t word) {
        return f16_pair_fma(mask_and_flip(word, 0x00FF00FF, 0x64806480), f16_pair(step, step),
                            f16_pair(start, start));
      };
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        weights[1][i] = values_of_even_bytes(weights[0][i] >> 8);
        weights[0][i] = values_of_even_bytes(weights[0][i]);
      }
    }
  }

  __device__ static void multiply(Sum (&span)[4], const Weights& weights, const Inputs& inputs) {
    if constexpr (kIntegers) {
      mma_s8(span, weights[0], inputs.x, inputs.y);
    } else {
      mma_f16(span, weights[0], inputs.x, inputs.y);
      mma_f16(span, weights[1], inputs.z, inputs.w);
    }
  }

  __device__ void add_part(const View& view, int block, const Weights (&weights)[kShape.tiles],
                           bool holds_own_columns) {
    Weights ones;
#pragma unroll
    for (int i = 0; i < (kIntegers ? 4 : 8); ++i)
      ones[i / 4][i % 4] = kIntegers ? 0x01010101 : 0x3C003C00;
#pragma unroll
    for (int record = 0; record < kShape.records; ++record) {
      if (record == 2) scheduling_barrier();
      Inputs inputs = {};
      if (holds_own_columns) inputs = view.inputs(record, block / 4, block % 4);
#pragma unroll
      for (int tile = 0; tile < kShape.tiles; ++tile)
        multiply(spans_[tile][record], weights[tile], inputs);
      if (a_.has_offsets) multiply(input_sums_[record], ones, inputs);
    }
  }

  __device__ float2 pair(const uint8_t* numbers, const uint8_t* units, int group) const {
    numbers += group * a_.group_bytes;
    return a_.scale_type == DType::kF32 ? at<float2>(numbers + lane_index() / 4 * 8)
                                        : scales_.pair(numbers, units);
  }

  __device__ void end_span(const View& view, int block, int group) {
    float2 scales[kShape.tiles];
    float2 offsets[kShape.tiles] = {};
#pragma unroll
    for (int tile = 0; tile < kShape.tiles; ++tile) {
      scales[tile] = pair(view.scales(tile), view.scale_units(tile, block), group);
      if (a_.has_offsets)
        offsets[tile] = pair(view.offsets(tile), view.offset_units(tile, block), group);
    }
#pragma unroll
    for (int record = 0; record < kShape.records; ++record) {
      const float2 of_tokens =
          kIntegers ? view.numbers(record, block / 4, block % 4) : float2{1, 1};
      Sum(&input_sums)[4] = input_sums_[record];
#pragma unroll
      for (int i = 0; i < 4 * kShape.tiles; ++i) {
        const int tile = i / 4;
        const bool second_row = i % 4 >= 2;
        const float input_scale = i % 2 == 1 ? of_tokens.y : of_tokens.x;
        Sum& span = spans_[tile][record][i % 4];
        if constexpr (kIntegers)
          span = (span >> a_.code_table.shift) - a_.code_table.zero_point * input_sums[i % 2];
        float& sum = sums[tile][record][i % 4];
        sum = fmaf(static_cast<float>(span),
                   (second_row ? scales[tile].y : scales[tile].x) * input_scale, sum);
        span = 0;
        if (!a_.has_offsets) continue;
        sum = fmaf(static_cast<float>(input_sums[i % 2]) * input_scale,
                   second_row ? offsets[tile].y : offsets[tile].x, sum);
      }
      input_sums[0] = input_sums[1] = input_sums[2] = input_sums[3] = 0;
    }
  }

  const Product& a_;
  TableCodes codes_;
  ShortScales scales_;
  Sum spans_[kShape.tiles][kShape.records][4] = {};
  Sum input_sums_[kShape.records][4] = {};
};

template <int kBits>
Kernel<Product> block_kernel(WarpShape shape) {
  return block_product_kernel<TableFormat<kBits>>(shape);
}

}  // namespace

Kernel<Product> table_product_kernel(const QuantSpec& weights, bool integers, WarpShape shape) {
  if (!integers) return product_kernel<AnyMultiplier, float>(shape);
  if (!scales_each_block(weights)) return product_kernel<AnyMultiplier, int>(shape);
  const int bits = bits_of(weights.format);
  return bits == 2   ? block_kernel<2>(shape)
         : bits == 3 ? block_kernel<3>(shape)
         : bits == 4 ? block_kernel<4>(shape)
         : bits == 8 ? block_kernel<8>(shape)
                     : block_kernel<6>(shape);
}

}  // namespace ingot::cuda
