#include "runtime/cpu/block_rounding.h"

#include <algorithm>

#include "runtime/cpu/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/cpu/block_rounding.cc"
#include <hwy/foreach_target.h>

#include "runtime/cpu/simd_inl.h"

HWY_BEFORE_NAMESPACE();
namespace ingot::cpu::HWY_NAMESPACE {
namespace {

using Integers = hn::RebindToSigned<Floats>;
using IntegerVector = hn::Vec<Integers>;
constexpr Integers kIntegers;

// Lane i of the result combines all the lanes of vector_of(first + i), for i under kCount. Vectors
// are folded in pairs, so the whole takes one step for each, where one alone would take several.
template <int kCount = kLanes, class VectorOf, class Combine>
HWY_INLINE IntegerVector fold(const VectorOf& vector_of, const Combine& combine, int first = 0) {
  if constexpr (kCount == 1) {
    return vector_of(first);
  } else {
    const IntegerVector low = fold<kCount / 2>(vector_of, combine, first);
    const IntegerVector high = fold<kCount / 2>(vector_of, combine, first + kCount / 2);
    return combine(hn::ConcatEven(kIntegers, high, low), hn::ConcatOdd(kIntegers, high, low));
  }
}

// By bit patterns, which NaN wins.
HWY_INLINE IntegerVector largest_bits(const float* block) {
  auto largest = hn::BitCast(kIntegers, hn::Abs(load(block)));
  for (int i = kLanes; i < kBlockColumns; i += kLanes)
    largest = hn::Max(largest, hn::BitCast(kIntegers, hn::Abs(load(block + i))));
  return largest;
}

// The lanes of the result add up to the sum of the codes.
HWY_INLINE IntegerVector encode_block(const float* block, float inverse, int8_t* codes) {
  const hn::Rebind<int8_t, Floats> bytes;
  auto sums = hn::Zero(kIntegers);
  for (int i = 0; i < kBlockColumns; i += kLanes) {
    const Vector steps = hn::Mul(load(block + i), splat(inverse));
    const Vector raised = hn::IfThenElse(hn::Gt(steps, splat(-128)), steps, splat(-128));
    // The addition rounds to a whole number, and leaves it in the low bits.
    const Vector shifter = splat(0x1.8p23f);
    const auto rounded =
        hn::Sub(hn::BitCast(kIntegers, hn::Add(hn::Min(raised, splat(127)), shifter)),
                hn::BitCast(kIntegers, shifter));
    hn::StoreU(hn::DemoteTo(bytes, rounded), bytes, codes + i);
    sums = hn::Add(sums, rounded);
  }
  return sums;
}

// A vector of blocks at a time, so that they share their folds and their two divisions.
void round_blocks(const float* values, int64_t blocks, int8_t* codes, int64_t stride,
                  InputSpan* spans) {
  HWY_ALIGN int32_t lanes[kLanes][kLanes];
  const auto lanes_of = [&](int block) HWY_ATTR { return hn::Load(kIntegers, lanes[block]); };
  for (int32_t* block : lanes) hn::Store(hn::Zero(kIntegers), kIntegers, block);
  for (int64_t first = 0; first < blocks; first += kLanes, values += kLanes * kBlockColumns) {
    const int64_t count = std::min(kLanes, blocks - first);
    for (int64_t i = 0; i < count; ++i)
      hn::Store(largest_bits(values + i * kBlockColumns), kIntegers, lanes[i]);
    const auto magnitudes = fold(lanes_of, [](auto a, auto b) HWY_ATTR { return hn::Max(a, b); });
    const Vector scale = hn::Div(hn::BitCast(kFloats, magnitudes), splat(127));
    HWY_ALIGN float scales[kLanes];
    HWY_ALIGN float inverses[kLanes];
    store(scale, scales);
    store(hn::IfThenZeroElse(hn::Eq(scale, splat(0)), hn::Div(splat(1), scale)), inverses);
    for (int64_t i = 0; i < count; ++i) {
      hn::Store(encode_block(values + i * kBlockColumns, inverses[i], codes + (first + i) * stride),
                kIntegers, lanes[i]);
    }
    HWY_ALIGN int32_t sums[kLanes];
    hn::Store(fold(lanes_of, [](auto a, auto b) HWY_ATTR { return hn::Add(a, b); }), kIntegers,
              sums);
    for (int64_t i = 0; i < count; ++i) spans[first + i] = {scales[i], sums[i]};
  }
}

}  // namespace
}  // namespace ingot::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ingot::cpu {

BlockRounding block_rounding(Isa isa) { return INGOT_FOR_ISA(isa, round_blocks); }

}  // namespace ingot::cpu
#endif
