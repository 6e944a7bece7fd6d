// Vector helpers for the Highway kernels. Like them, it is compiled once for each target, hence the
// guard that toggles.
//
// A forward pass gives the same bits on every target. Its kernels therefore use only operations
// that IEEE 754 rounds exactly, multiply and add through fma(), and sum across lanes through
// sum_of() or sum_over(), which act as if every vector had kSumLanes lanes.

#if defined(INGOT_SIMD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef INGOT_SIMD_INL_H
#undef INGOT_SIMD_INL_H
#else
#define INGOT_SIMD_INL_H
#endif

#include <hwy/highway.h>

#include <cstdint>
#include <limits>

#include "core/backend.h"
#include "core/dtype.h"

// For a kernel's larger functions. Where each multiply-add is a call, unrolling gains nothing, so
// they are compiled for size.
#undef INGOT_KERNEL
#if HWY_NATIVE_FMA
#define INGOT_KERNEL
#else
#define INGOT_KERNEL [[gnu::cold]]
#endif

HWY_BEFORE_NAMESPACE();
namespace ingot::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::CappedTag<float, 16>;
using Vector = hn::Vec<Floats>;
inline constexpr Floats kFloats;
inline constexpr int64_t kLanes = hn::MaxLanes(kFloats);
inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

HWY_INLINE Vector splat(float value) { return hn::Set(kFloats, value); }

// a * b + c, rounded once.
#if HWY_NATIVE_FMA
HWY_INLINE Vector fma(Vector a, Vector b, Vector c) { return hn::MulAdd(a, b, c); }
// c - a * b, likewise.
HWY_INLINE Vector fnma(Vector a, Vector b, Vector c) { return hn::NegMulAdd(a, b, c); }
#else
// The product is exact in doubles. Rounding the sum to a double and then to a float could go the
// wrong way at a tie, so an inexact sum is rounded to an odd double, which is never one.
HWY_NOINLINE inline Vector fma(Vector a, Vector b, Vector c) {
  const hn::Repartition<double, Floats> doubles;
  const hn::RebindToUnsigned<decltype(doubles)> bits;
  const auto half = [&](auto x, auto y, auto addend) HWY_ATTR {
    const auto product = hn::Mul(x, y);
    const auto sum = hn::Add(product, addend);
    const auto added = hn::Sub(sum, product);
    const auto error = hn::Add(hn::Sub(product, hn::Sub(sum, added)), hn::Sub(addend, added));
    const auto has_overshot = hn::ShiftRight<63>(hn::BitCast(bits, hn::Xor(sum, error)));
    const auto odd = hn::Or(hn::Sub(hn::BitCast(bits, sum), has_overshot), hn::Set(bits, 1));
    const auto is_inexact = hn::Gt(hn::Abs(error), hn::Zero(doubles));
    return hn::DemoteTo(hn::Half<Floats>(),
                        hn::IfThenElse(is_inexact, hn::BitCast(doubles, odd), sum));
  };
  const auto upper = [&](Vector v) HWY_ATTR { return hn::PromoteUpperTo(doubles, v); };
  const auto lower = [&](Vector v) HWY_ATTR { return hn::PromoteLowerTo(doubles, v); };
  return hn::Combine(kFloats, half(upper(a), upper(b), upper(c)),
                     half(lower(a), lower(b), lower(c)));
}
HWY_INLINE Vector fnma(Vector a, Vector b, Vector c) { return fma(hn::Neg(a), b, c); }
#endif

inline constexpr int64_t kSumLanes = 16;
inline constexpr int kSumParts = kSumLanes / kLanes;  // The vectors that hold those.

// Adds the upper half of the lanes to the lower, again and again.
template <class Tag = Floats>
HWY_INLINE float sum_of(hn::Vec<Tag> lanes) {
  if constexpr (hn::MaxLanes(Tag()) == 1) {
    return hn::GetLane(lanes);
  } else {
    const hn::Half<Tag> half;
    return sum_of<hn::Half<Tag>>(hn::Add(hn::LowerHalf(half, lanes), hn::UpperHalf(half, lanes)));
  }
}

// The same for kSumLanes lanes, which it overwrites.
HWY_INLINE float sum_of_parts(Vector (&parts)[kSumParts]) {
  for (int half = kSumParts / 2; half > 0; half /= 2) {
    for (int i = 0; i < half; ++i) parts[i] = hn::Add(parts[i], parts[half + i]);
  }
  return sum_of(parts[0]);
}

// Sums over [0, count), with element i in lane i % kSumLanes. add(first, sums) returns those sums
// with the vector of elements from `first` added, and zeros past the end.
template <class Add>
HWY_INLINE float sum_over(int64_t count, const Add& add) {
  Vector parts[kSumParts];
  for (Vector& part : parts) part = splat(0);
  for (int64_t first = 0; first < count; first += kSumLanes) {
#pragma GCC unroll 4
    for (int i = 0; i < kSumParts; ++i) {
      if (first + i * kLanes < count) parts[i] = add(first + i * kLanes, parts[i]);
    }
  }
  return sum_of_parts(parts);
}

HWY_INLINE Vector load(const float* values) { return hn::LoadU(kFloats, values); }
HWY_INLINE Vector load(const F16* values) {
  const hn::Rebind<hwy::float16_t, Floats> narrow;
  return hn::PromoteTo(kFloats, hn::LoadU(narrow, reinterpret_cast<const hwy::float16_t*>(values)));
}
HWY_INLINE Vector load(const Bf16* values) {
  const hn::Rebind<hwy::bfloat16_t, Floats> narrow;
  return hn::PromoteTo(kFloats,
                       hn::LoadU(narrow, reinterpret_cast<const hwy::bfloat16_t*>(values)));
}

HWY_INLINE Vector load(const int8_t* values) {
  const hn::RebindToSigned<Floats> wide;
  return hn::ConvertTo(kFloats,
                       hn::PromoteTo(wide, hn::LoadU(hn::Rebind<int8_t, Floats>(), values)));
}
HWY_INLINE Vector load(const E8m0* values) {
  const hn::RebindToUnsigned<Floats> wide;
  const auto bytes =
      hn::LoadU(hn::Rebind<uint8_t, Floats>(), reinterpret_cast<const uint8_t*>(values));
  return hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::PromoteTo(wide, bytes)));
}

// An E4M3's bits, moved into an f16's fields, read as its value over 256: subnormals included.
inline constexpr float kE4m3OverF16 = 256;
HWY_INLINE Vector load_as_f16(const E4m3* values) {
  const hn::Rebind<int16_t, Floats> narrow;
  const auto bytes =
      hn::LoadU(hn::Rebind<int8_t, Floats>(), reinterpret_cast<const int8_t*>(values));
  // Widening copies the sign into the exponent's top bit as well.
  const auto bits =
      hn::AndNot(hn::Set(narrow, 0x4000), hn::ShiftLeft<7>(hn::PromoteTo(narrow, bytes)));
  return hn::PromoteTo(kFloats, hn::BitCast(hn::Rebind<hwy::float16_t, Floats>(), bits));
}
HWY_INLINE Vector load(const E4m3* values) {
  return hn::Mul(load_as_f16(values), splat(kE4m3OverF16));
}

// These two touch no more than `left` values, so that one loop covers a row and its ragged end.
HWY_INLINE Vector load(const float* values, int64_t left, float filler = 0) {
  return HWY_LIKELY(left >= kLanes) ? load(values)
                                    : hn::LoadNOr(splat(filler), kFloats, values, left);
}
HWY_INLINE void store(Vector vector, float* values, int64_t left = kLanes) {
  HWY_LIKELY(left >= kLanes) ? hn::StoreU(vector, kFloats, values)
                             : hn::StoreN(vector, kFloats, values, left);
}

// Within 3e-7 of e^x. Unlike Highway's it keeps a NaN, and gives zero well before results become
// subnormal, which would slow every product that they enter.
HWY_INLINE Vector exp(Vector x) {
  const Vector capped = hn::IfThenElse(hn::Gt(x, splat(88)), splat(88), x);
  // The addition rounds to a whole number, and leaves it plus the exponent's bias in the low bits.
  const Vector shifter = splat(0x1.8p23f + 127);
  const Vector shifted = fma(capped, splat(1.44269504f), shifter);
  const Vector twos = hn::Sub(shifted, shifter);
  Vector rest = fnma(twos, splat(0.693359375f), capped);  // ln 2, in two parts.
  rest = fnma(twos, splat(-2.12194440e-4f), rest);
  Vector series = splat(1.0f / 720);
  for (const float term : {1.0f / 120, 1.0f / 24, 1.0f / 6, 0.5f, 1.0f, 1.0f}) {
    series = fma(series, rest, splat(term));
  }
  const Vector power =
      hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<Floats>(), shifted)));
  return hn::IfThenZeroElse(hn::Lt(x, splat(-60)), hn::Mul(series, power));
}

// ingot::cubic_at, for a vector.
HWY_INLINE Vector cubics_at(SigmoidArgument argument, Vector x, bool for_slope) {
  if (!argument.is_exact_gelu) return splat(for_slope ? 3 * argument.cubic : argument.cubic);
  const Vector square = hn::Min(hn::Mul(x, x), splat(kLargestGeluSquare));
  Vector sum = splat(0);
  for (int power = kGeluTerms - 1; power >= 0; --power)
    sum = fma(sum, square, splat(gelu_coefficient(power, for_slope)));
  return sum;
}

HWY_INLINE Vector sigmoid_factor(SigmoidArgument argument, Vector x) {
  const Vector slope = fnma(hn::Mul(x, x), cubics_at(argument, x, false), splat(-argument.linear));
  return hn::Div(splat(1), hn::Add(splat(1), exp(hn::Mul(x, slope))));
}

HWY_INLINE float largest_of(const float* values, int64_t count) {
  Vector largest = splat(-kInfinity);
  for (int64_t i = 0; i < count; i += kLanes) {
    largest = hn::Max(largest, load(values + i, count - i, -kInfinity));
  }
  return hn::ReduceMax(kFloats, largest);
}

// Writes exp((value - shift) * scale), and returns the sum. `result` may be `values`.
HWY_INLINE float exponentiate(const float* values, int64_t count, float shift, float scale,
                              float* result) {
  return sum_over(count, [&](int64_t i, Vector total) HWY_ATTR {
    const Vector shifted = hn::Sub(load(values + i, count - i, -kInfinity), splat(shift));
    const Vector power = exp(hn::Mul(shifted, splat(scale)));
    store(power, result + i, count - i);
    return hn::Add(total, power);
  });
}

}  // namespace ingot::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
