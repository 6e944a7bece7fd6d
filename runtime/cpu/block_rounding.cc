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

constexpr hn::RebindToSigned<Floats> kIntegers;

// By bit patterns, which NaN wins.
HWY_INLINE int32_t largest_bits(const float* block) {
  auto largest = hn::BitCast(kIntegers, hn::Abs(load(block)));
  for (int i = kLanes; i < kBlockColumns; i += kLanes)
    largest = hn::Max(largest, hn::BitCast(kIntegers, hn::Abs(load(block + i))));
  return hn::ReduceMax(kIntegers, largest);
}

// Returns the sum of the codes.
HWY_INLINE int32_t encode_block(const float* block, float inverse, int8_t* codes) {
  const hn::Rebind<int8_t, Floats> bytes;
  auto sums = hn::Zero(kIntegers);
  for (int i = 0; i < kBlockColumns; i += kLanes) {
    const Vector steps = hn::Mul(load(block + i), splat(inverse));
    const Vector raised = hn::IfThenElse(hn::Gt(steps, splat(-128)), steps, splat(-128));
    const auto rounded = hn::NearestInt(hn::Min(raised, splat(127)));
    hn::StoreU(hn::DemoteTo(bytes, rounded), bytes, codes + i);
    sums = hn::Add(sums, rounded);
  }
  return hn::ReduceSum(kIntegers, sums);
}

// A vector of blocks at a time, so that they share their two divisions.
void round_blocks(const float* values, int64_t blocks, int8_t* codes, InputSpan* spans) {
  for (int64_t first = 0; first < blocks; first += kLanes) {
    const int64_t count = std::min(kLanes, blocks - first);
    int32_t magnitudes[kLanes] = {};
    for (int64_t i = 0; i < count; ++i)
      magnitudes[i] = largest_bits(values + (first + i) * kBlockColumns);
    const Vector scale =
        hn::Div(hn::BitCast(kFloats, hn::LoadU(kIntegers, magnitudes)), splat(127));
    float scales[kLanes];
    float inverses[kLanes];
    store(scale, scales);
    store(hn::IfThenZeroElse(hn::Eq(scale, splat(0)), hn::Div(splat(1), scale)), inverses);
    for (int64_t i = 0; i < count; ++i) {
      const int64_t at = (first + i) * kBlockColumns;
      spans[first + i] = {scales[i], encode_block(values + at, inverses[i], codes + at)};
    }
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
