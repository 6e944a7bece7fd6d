#include "runtime/cuda/kernels/product.h"
#include "runtime/cuda/kernels/split_product.cuh"

namespace ingot::cuda {
namespace {

// A format unpacks one tile's block into signed bytes, which are 2^kShift times the codes' values.

struct Int4 {
  static constexpr int kBlockBytes = 256;
  static constexpr int kShift = 4;

  __device__ static void unpack(const uint8_t* block, uint32_t (&a)[4]) {
    const uint2 rows = load_nibbles(block);
    const auto high_nibbles = [](uint32_t word) {
      return mask_and_flip(word, 0xF0F0F0F0, 0x80808080);
    };
    a[0] = high_nibbles(rows.x << 4), a[1] = high_nibbles(rows.y << 4);
    a[2] = high_nibbles(rows.x), a[3] = high_nibbles(rows.y);
  }
};

struct Int8 {
  static constexpr int kBlockBytes = 512;
  static constexpr int kShift = 0;

  __device__ static void unpack(const uint8_t* block, uint32_t (&a)[4]) { unpack_bytes(block, a); }
};

struct Fp4 {
  static constexpr int kBlockBytes = 256;
  static constexpr int kShift = 1;

  // Looks the four low nibbles up in tables of 0, 1, 2, 3, 4, 6, 8 and 12, and of their negatives.
  __device__ static uint32_t doubled(uint32_t nibbles) {
    const uint32_t sizes = nibbles & 0x7777;
    return __byte_perm(__byte_perm(0x03020100, 0x0C080604, sizes),
                       __byte_perm(0xFDFEFF00, 0xF4F8FAFC, sizes),
                       0x3210 | (nibbles & 0x8888) >> 1);
  }

  __device__ static void unpack(const uint8_t* block, uint32_t (&a)[4]) {
    const uint2 rows = load_nibbles(block);
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const uint32_t word = row == 0 ? rows.x : rows.y;
      const uint32_t low = doubled(word);
      const uint32_t high = doubled(word >> 16);
      a[row] = __byte_perm(low, high, 0x6420);
      a[2 + row] = __byte_perm(low, high, 0x7531);
    }
  }
};

// A format as BlockMultiplier reads it.
template <class Format, DType kScaleType>
struct Scaled {
  static constexpr bool kMayHaveUnits = false;
  static constexpr bool kHasManyPieces = false;
  static constexpr bool kIsLean = Format::kBlockBytes == 256;

  __device__ explicit Scaled(const Product& /*a*/) {}
  __device__ static int shift() { return Format::kShift; }
  __device__ static void unpack(const uint8_t* codes, int block, uint32_t (&a)[4]) {
    Format::unpack(codes + block * Format::kBlockBytes, a);
  }
  template <class View>
  __device__ static float2 scale_pair(const View& view, int tile, int quad, int step) {
    return view.scale_pair(kScaleType, tile, 4 * quad + step);
  }
};

// For any groups. Sums stay integers until their span ends.
template <class Format, WarpShape kWarpShape>
struct SpanMultiplier {
  static constexpr WarpShape kShape = kWarpShape;
  static constexpr bool kIntegers = true;
  static constexpr bool kMayHaveUnits = false;
  using View = StageView<kShape, true>;

  float sums[kShape.tiles][kShape.records][4] = {};
  int spans[kShape.tiles][kShape.records][4] = {};

  __device__ explicit SpanMultiplier(const Product& /*a*/) {}
  __device__ static float unit() { return 1; }

  __device__ void add(const View& view, const ProductMatrix& /*matrix*/) {
    const int mask = view.a.span_mask;
    for (int block = 0; block < view.blocks;) {
      // Spans and stages are powers of two, so the shorter of them lies within the longer.
      const int end = block + std::min(view.blocks - block - 1, mask) + 1;
      const int quads = (end - block) / 4;
      INGOT_UNROLL(kShape.tiles == 1 ? 4 : 1)
      for (int quad = 0; quad < quads; ++quad) {
#pragma unroll
        for (int step = 0; step < 4; ++step) add_block(view, block / 4 + quad, step);
      }
      INGOT_UNROLL(1)
      for (block += 4 * quads; block < end; ++block) add_block(view, block / 4, block % 4);
      const int done = view.first_block + block;
      if ((done & mask) == 0 || done == view.a.blocks) end_span(view, block - 1);
    }
  }

  __device__ void add_block(const View& view, int quad, int step) {
    uint32_t weights[kShape.tiles][4];
#pragma unroll
    for (int tile = 0; tile < kShape.tiles; ++tile) {
      Format::unpack(view.codes(tile) + (4 * quad + step) * Format::kBlockBytes, weights[tile]);
    }
#pragma unroll
    for (int record = 0; record < kShape.records; ++record) {
      const uint2 inputs = view.inputs(record, quad, step);
#pragma unroll
      for (int tile = 0; tile < kShape.tiles; ++tile)
        mma_s8(spans[tile][record], weights[tile], inputs.x, inputs.y);
    }
  }

  __device__ void end_span(const View& view, int last_block) {
    const auto to_float = [](int sum) { return static_cast<float>(sum >> Format::kShift); };
#pragma unroll
    for (int tile = 0; tile < kShape.tiles; ++tile) {
      const float2 scales = view.float_scale_pair(tile, view.group_of(last_block));
#pragma unroll
      for (int record = 0; record < kShape.records; ++record) {
        int (&span)[4] = spans[tile][record];
        add_span(span, to_float, scales, view.numbers(record, last_block / 4, last_block % 4),
                 sums[tile][record]);
        span[0] = span[1] = span[2] = span[3] = 0;
      }
    }
  }
};

template <class Format, DType kScaleType>
Kernel<Product> block_kernel(WarpShape shape) {
  return block_product_kernel<Scaled<Format, kScaleType>>(shape);
}

}  // namespace

Kernel<Product> integer_product_kernel(const QuantSpec& weights, WarpShape shape) {
  const bool bytes = weights.format == NumberFormat::kInt8;
  if (!scales_each_block(weights)) {
    return bytes ? product_kernel<SpanMultiplier, Int8>(shape)
                 : product_kernel<SpanMultiplier, Int4>(shape);
  }
  if (bytes) return block_kernel<Int8, DType::kF16>(shape);
  if (weights.format == NumberFormat::kE2m1) return block_kernel<Fp4, DType::kE8m0>(shape);
  return weights.scale_type == DType::kF16 ? block_kernel<Int4, DType::kF16>(shape)
                                           : block_kernel<Int4, DType::kF32>(shape);
}

}  // namespace ingot::cuda
