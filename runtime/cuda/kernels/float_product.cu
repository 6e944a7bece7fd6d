#include "runtime/cuda/kernels/product.h"
#include "runtime/cuda/kernels/product_frame.cuh"

namespace ingot::cuda {
namespace {

// One tile's block as f16: the operands of two products, [product][2 * pair + row]. Unless a format
// says otherwise, a lane's pairs are its columns (0, 2), (4, 6), (1, 3) and (5, 7).
using Halves = uint32_t[2][4];

constexpr uint32_t kOnes = 0x3C003C00;
constexpr uint32_t kMinusZeros = 0x80008000;
// With these bits set, the low ten of an f16 count up from 1024.
constexpr uint32_t k1024s = 0x64006400;

// Calls convert(shifted word, whether to take its high nibbles, row) for each of the eight pairs.
template <class Convert>
__device__ inline void unpack_nibbles(const uint8_t* block, Halves& halves,
                                      const Convert& convert) {
  const uint2 rows = load_nibbles(block);
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    halves[i / 4][i % 4] =
        convert((i % 2 == 0 ? rows.x : rows.y) >> (i / 4 * 8), i % 4 >= 2, i % 2);
  }
}

__device__ inline uint32_t int4_pair(uint32_t word, bool high) {
  constexpr uint32_t kMinus1032s = 0xE408E408;
  constexpr uint32_t kSixteenths = 0x2C002C00;
  constexpr uint32_t kMinus72s = 0xD480D480;
  return high ? f16_pair_fma(mask_and_flip(word, 0x00F000F0, k1024s), kSixteenths, kMinus72s)
              : f16_pair_fma(mask_and_flip(word, 0x000F000F, k1024s), kOnes, kMinus1032s);
}

struct PlainFormat {
  static constexpr bool kHasOffsets = false;
  // Whether unpack() has applied the group's scale already.
  static constexpr bool kIncludesScale = false;

  template <class View>
  __device__ static float2 scale_pair(const View& view, int tile, int group) {
    return view.float_scale_pair(tile, group);
  }
};

struct Int4 : PlainFormat {
  template <class View>
  __device__ static void unpack(const View& view, const ProductMatrix& /*matrix*/, int tile,
                                int block, Halves& halves) {
    unpack_nibbles(view.codes(tile) + block * 256, halves,
                   [](uint32_t word, bool high, int /*row*/) { return int4_pair(word, high); });
  }
};

struct AsymmetricInt4 : Int4 {
  static constexpr bool kHasOffsets = true;

  template <class View>
  __device__ static float2 scale_pair(const View& view, int tile, int group) {
    return view.scale_pair(DType::kF32, tile, group);
  }
};

struct Int4ThenE4m3 : PlainFormat {
  static constexpr bool kIncludesScale = true;

  template <class View>
  __device__ static void unpack(const View& view, const ProductMatrix& matrix, int tile, int block,
                                Halves& halves) {
    const float2 scales = scale_pair(view, tile, view.group_of(block));
    const float inner[2] = {scales.x / matrix.tensor_scale, scales.y / matrix.tensor_scale};
    unpack_nibbles(view.codes(tile) + block * 256, halves, [&](uint32_t word, bool high, int row) {
      const float2 codes = floats_of_f16_pair(int4_pair(word, high));
      return f16_pair_of_e4m3(e4m3_pair(codes.x * inner[row], codes.y * inner[row]));
    });
  }
};

struct Int8 : PlainFormat {
  template <class View>
  __device__ static void unpack(const View& view, const ProductMatrix& /*matrix*/, int tile,
                                int block, Halves& halves) {
    constexpr uint32_t kMinus1152s = 0xE480E480;
#pragma unroll
    for (int pair = 0; pair < 2; ++pair) {
      const uint2 rows = load_bytes(view.codes(tile) + block * 512, pair);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const uint32_t word = (i % 2 == 0 ? rows.x : rows.y) >> (i / 2 * 8);
        halves[i / 2][2 * pair + i % 2] =
            f16_pair_fma(mask_and_flip(word, 0x00FF00FF, k1024s | 0x00800080), kOnes, kMinus1152s);
      }
    }
  }
};

// Lane 4g + t takes columns 8j + 2t and 8j + 2t + 1 as its pair j.
struct Fp8 : PlainFormat {
  template <class View>
  __device__ static void unpack(const View& view, const ProductMatrix& /*matrix*/, int tile,
                                int block, Halves& halves) {
    uint32_t parts[4];
    load_transposed_matrices(parts, reinterpret_cast<const uint16_t*>(
                                        view.codes(tile) + block * 512 + lane_index() * 16));
#pragma unroll
    for (int pair = 0; pair < 4; ++pair) {
      const uint32_t by_rows = __byte_perm(parts[pair], 0, 0x3120);
      halves[pair / 2][pair % 2 * 2] = f16_pair_of_e4m3(by_rows);
      halves[pair / 2][pair % 2 * 2 + 1] = f16_pair_of_e4m3(by_rows >> 16);
    }
  }
};

// NVFP4's scales cover half a block, and their products with the codes are exact in f16.
template <DType kScaleType>
struct Fp4 : PlainFormat {
  static constexpr bool kIncludesScale = kScaleType == DType::kE4m3;

  template <class View>
  __device__ static float2 scale_pair(const View& view, int tile, int group) {
    return view.scale_pair(DType::kE8m0, tile, group);
  }

  template <class View>
  __device__ static void unpack(const View& view, const ProductMatrix& /*matrix*/, int tile,
                                int block, Halves& halves) {
    constexpr uint32_t k16384s = 0x74007400;
    uint32_t scales = kOnes;
    if (kIncludesScale) {
      const int group =
          std::min(2 * block + lane_index() % 4 / 2, view.a.groups - 1 - 2 * view.first_block);
      scales =
          f16_pair_of_e4m3(at<uint16_t>(view.scales(tile) + 16 * group + lane_index() / 4 * 2));
    }
    unpack_nibbles(view.codes(tile) + block * 256, halves, [&](uint32_t word, bool high, int row) {
      // Set into an f16, the bits of an E2M1 stand for 2^-14 of its value.
      const uint32_t tiny =
          (word << (high ? 5 : 9) & 0x0E000E00) | (word << (high ? 8 : 12) & kMinusZeros);
      return f16_pair_fma(f16_pair_fma(tiny, k16384s, kMinusZeros),
                          __byte_perm(scales, 0, row == 0 ? 0x1010 : 0x3232), kMinusZeros);
    });
  }
};

// Sums four blocks at a time where they share a scale, and one otherwise.
template <class Format, WarpShape kWarpShape>
struct FloatMultiplier {
  static constexpr WarpShape kShape = kWarpShape;
  static constexpr bool kIntegers = false;
  static constexpr bool kMayHaveUnits = false;
  using View = StageView<kShape, false>;

  float sums[kShape.tiles][kShape.records][4] = {};

  __device__ explicit FloatMultiplier(const Product& /*a*/) {}
  __device__ static float unit() { return 1; }

  __device__ void add(const View& view, const ProductMatrix& matrix) {
    // Each run is one chain of dependent products, so a warp with few outputs overlaps several.
    constexpr int kUnrolled = kShape.tiles == 1 ? 2 : 1;
    const bool shares_scales = view.a.group_shift >= 7 || Format::kIncludesScale;
    const int quads = shares_scales ? view.blocks / 4 : 0;
    INGOT_UNROLL(kUnrolled)
    for (int quad = 0; quad < quads; ++quad) add_run<4>(view, matrix, quad, 0);
    INGOT_UNROLL(kUnrolled)
    for (int block = 4 * quads; block < view.blocks; ++block)
      add_run<1>(view, matrix, block / 4, block % 4);
  }

  template <int kBlocks>
  __device__ void add_run(const View& view, const ProductMatrix& matrix, int quad, int first_step) {
    const int first = 4 * quad + first_step;
    Halves weights[kShape.tiles][kBlocks];
    float2 scales[kShape.tiles];
    float2 offsets[kShape.tiles];
#pragma unroll
    for (int tile = 0; tile < kShape.tiles; ++tile) {
#pragma unroll
      for (int i = 0; i < kBlocks; ++i)
        Format::unpack(view, matrix, tile, first + i, weights[tile][i]);
      scales[tile] = Format::kIncludesScale ? float2{1, 1}
                                            : Format::scale_pair(view, tile, view.group_of(first));
      if (Format::kHasOffsets) offsets[tile] = view.offset_pair(tile, view.group_of(first));
    }
#pragma unroll
    for (int record = 0; record < kShape.records; ++record) {
      float run[kShape.tiles][4] = {};
      float2 input_sums = {};
#pragma unroll
      for (int i = 0; i < kBlocks; ++i) {
        const uint4 inputs = view.inputs(record, quad, first_step + i);
#pragma unroll
        for (int tile = 0; tile < kShape.tiles; ++tile) {
          mma_f16(run[tile], weights[tile][i][0], inputs.x, inputs.y);
          mma_f16(run[tile], weights[tile][i][1], inputs.z, inputs.w);
        }
        if (!Format::kHasOffsets) continue;
        const float2 more = view.numbers(record, quad, first_step + i);
        input_sums = {input_sums.x + more.x, input_sums.y + more.y};
      }
#pragma unroll
      for (int i = 0; i < 4 * kShape.tiles; ++i) {
        const int tile = i / 4;
        const bool second_row = i % 4 >= 2;
        float& sum = sums[tile][record][i % 4];
        sum = fmaf(run[tile][i % 4], second_row ? scales[tile].y : scales[tile].x, sum);
        if (!Format::kHasOffsets) continue;
        sum = fmaf(i % 2 == 1 ? input_sums.y : input_sums.x,
                   second_row ? offsets[tile].y : offsets[tile].x, sum);
      }
    }
  }
};

}  // namespace

Kernel<Product> float_product_kernel(const QuantSpec& weights, WarpShape shape) {
  if (weights.format == NumberFormat::kInt8) return product_kernel<FloatMultiplier, Int8>(shape);
  if (weights.format == NumberFormat::kE4m3) return product_kernel<FloatMultiplier, Fp8>(shape);
  if (weights.format == NumberFormat::kE2m1) {
    return weights.scale_type == DType::kE4m3
               ? product_kernel<FloatMultiplier, Fp4<DType::kE4m3>>(shape)
               : product_kernel<FloatMultiplier, Fp4<DType::kE8m0>>(shape);
  }
  if (weights.has_offset()) return product_kernel<FloatMultiplier, AsymmetricInt4>(shape);
  return weights.then_e4m3 ? product_kernel<FloatMultiplier, Int4ThenE4m3>(shape)
                           : product_kernel<FloatMultiplier, Int4>(shape);
}

}  // namespace ingot::cuda
