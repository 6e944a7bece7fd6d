// The kernel that decodes weights as it multiplies them, for one or two tokens at a time. It is
// built for Armv8.0 and for dot products.

#include "runtime/cpu/arm/builds.h"
#include "runtime/cpu/arm/weights.h"

namespace ingot::cpu::arm {
namespace {

using HalfBlock = int8x16_t[kStepsPerHalf];

// The most tokens whose sums stay in registers.
#ifdef __ARM_FEATURE_DOTPROD
constexpr int kMostTokens = 2;
#else
constexpr int kMostTokens = 1;
#endif

// Adds to each of a quad's four sums the products of its row with 16 inputs.
#ifdef __ARM_FEATURE_DOTPROD
template <bool kIsSmall>
int32x4_t add_products(int32x4_t sums, const HalfBlock& weights, int8x16_t inputs) {
  sums = vdotq_laneq_s32(sums, weights[0], inputs, 0);
  sums = vdotq_laneq_s32(sums, weights[1], inputs, 1);
  sums = vdotq_laneq_s32(sums, weights[2], inputs, 2);
  return vdotq_laneq_s32(sums, weights[3], inputs, 3);
}
#else
// A widening multiply takes half a vector: two rows. Adding neighbours twice then leaves one lane
// for each row.
template <bool kIsSmall>
int32x4_t add_products(int32x4_t sums, const HalfBlock& weights, int8x16_t inputs) {
  int16x8_t narrow[2] = {};
  int32x4_t wide[2] = {};
#pragma GCC unroll 4
  for (int step = 0; step < kStepsPerHalf; ++step) {
    const int8x16_t four = vreinterpretq_s8_s32(vdupq_n_s32(vreinterpretq_s32_s8(inputs)[step]));
    if (kIsSmall && step > 0) {
      narrow[0] = vmlal_s8(narrow[0], vget_low_s8(weights[step]), vget_low_s8(four));
      narrow[1] = vmlal_high_s8(narrow[1], weights[step], four);
    } else {
      narrow[0] = vmull_s8(vget_low_s8(weights[step]), vget_low_s8(four));
      narrow[1] = vmull_high_s8(weights[step], four);
    }
    if (kIsSmall) continue;
    wide[0] = step == 0 ? vpaddlq_s16(narrow[0]) : vpadalq_s16(wide[0], narrow[0]);
    wide[1] = step == 0 ? vpaddlq_s16(narrow[1]) : vpadalq_s16(wide[1], narrow[1]);
  }
  return kIsSmall ? vpadalq_s16(sums, vpaddq_s16(narrow[0], narrow[1]))
                  : sums + vpaddq_s32(wide[0], wide[1]);
}
#endif

// The integer sums of some tokens with a tile, over one span.
template <class Codes, int kTokens>
struct SpanSums {
  int32x4_t of[kTokens][kQuads];

  // Adds halves kFirst to kLast of a block. `inputs` are the first token's, for that block.
  template <int kFirst, int kLast>
  void add(const Codes& codes, const uint8_t* block, const int8_t* inputs, int64_t stride) {
    // A quad at a time, since a byte may hold bits of both halves.
#pragma GCC unroll 4
    for (int quad = 0; quad < kQuads; ++quad) {
#pragma GCC unroll 2
      for (int half = kFirst; half <= kLast; ++half) {
        HalfBlock weights;
#pragma GCC unroll 4
        for (int step = 0; step < kStepsPerHalf; ++step)
          weights[step] = codes.weights(block, quad, half * kStepsPerHalf + step);
#pragma GCC unroll 2
        for (int t = 0; t < kTokens; ++t) {
          of[t][quad] = add_products<Codes::kIsSmall>(of[t][quad], weights,
                                                      vld1q_s8(inputs + t * stride + half * 16));
        }
      }
    }
  }
};

// Calls body(token, quad) for each vector of outputs.
template <int kTokens, class Body>
void for_outputs(const Body& body) {
#pragma GCC unroll 8
  for (int i = 0; i < kTokens * kQuads; ++i) body(i / kQuads, i % kQuads);
}

template <bool kIsUsual, int kTokens, class Codes>
[[gnu::flatten, gnu::noinline]] void multiply_tile(const IntegerProduct& p, const Codes& codes,
                                                   int64_t tile, int64_t token) {
  const bool is_affine = !kIsUsual && p.offsets != nullptr;
  const GroupValues scales = GroupValues::scales(p, tile);
  const GroupValues offsets = GroupValues::offsets(p, tile);
  const int64_t stride = p.blocks * 32;
  const uint8_t* block = p.codes + tile * p.blocks * Codes::kBlockBytes;
  const int8_t* inputs = p.inputs + token * stride;
  const int8_t* const inputs_end = inputs + stride;
  const InputSpan* spans = p.input_spans + token * p.spans;
  const auto next_block = [&] {
    block += Codes::kBlockBytes;
    inputs += 32;
  };

  float32x4_t totals[kTokens][kQuads] = {};
  for (int64_t span = 0; span < p.spans; ++span) {
    const auto input = [&](int t) -> const InputSpan& { return spans[t * p.spans + span]; };
    SpanSums<Codes, kTokens> sums;
    for_outputs<kTokens>([&](int t, int quad) {
      sums.of[t][quad] = vdupq_n_s32(input(t).offset * Codes::start_factor(is_affine));
    });
    if (kIsUsual || p.blocks_per_span > 0) {
      int64_t left = kIsUsual ? 1 : p.blocks_per_span;
      do {
        sums.template add<0, 1>(codes, block, inputs, stride);
        next_block();
      } while (--left > 0 && inputs < inputs_end);
    } else if (span % 2 == 0) {
      sums.template add<0, 0>(codes, block, inputs, stride);
    } else {
      sums.template add<1, 1>(codes, block, inputs, stride);
      next_block();
    }

    const RowFloats scale = scales.of_span(span);
    for_outputs<kTokens>([&](int t, int quad) {
      totals[t][quad] = add_scaled(totals[t][quad], sums.of[t][quad], scale.of_quad[quad],
                                   vdupq_n_f32(input(t).scale));
    });
    if (!is_affine) continue;
    const RowFloats offset = offsets.of_span(span);
    for_outputs<kTokens>([&](int t, int quad) {
      totals[t][quad] = vfmaq_n_f32(totals[t][quad], offset.of_quad[quad],
                                    static_cast<float>(input(t).offset) * input(t).scale);
    });
  }
  float* output = p.output + token * p.output_stride + tile * 16;
  for_outputs<kTokens>([&, step = p.output_stride](int t, int quad) {
    vst1q_f32(output + t * step + quad * 4, totals[t][quad]);
  });
}

template <bool kIsUsual, class Codes>
void multiply(const IntegerProduct& p, const Codes& codes) {
  for (int64_t tile = 0; tile < p.tiles; ++tile) {
    for (int64_t token = 0; token + kMostTokens <= p.tokens; token += kMostTokens)
      multiply_tile<kIsUsual, kMostTokens>(p, codes, tile, token);
    if (p.tokens % kMostTokens != 0) multiply_tile<kIsUsual, 1>(p, codes, tile, p.tokens - 1);
  }
}

}  // namespace

void INGOT_KERNEL(const IntegerProduct& product) {
  with_codes(product, [&](const auto& codes) {
    is_usual(product) ? multiply<true>(product, codes) : multiply<false>(product, codes);
  });
}

}  // namespace ingot::cpu::arm
