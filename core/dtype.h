#pragma once

// The element types of a tensor.

#include <bit>
#include <cstdint>
#include <optional>
#include <string_view>
#include <type_traits>

#include "core/small_floats.h"

namespace ingot {

enum class DType : uint8_t {
  kF32,
  kBf16,
  kF16,
  kF64,
  kI8,
  kU8,
  kI16,
  kI32,
  kI64,
  kBool,
  kE4m3,
  kE8m0
};

int64_t size_of(DType type);
// "f32", "bf16", "i8" and so on.
std::string_view name_of(DType type);
std::optional<DType> dtype_named(std::string_view name);

// The types that weights come in.
inline bool is_float(DType type) {
  return type == DType::kF32 || type == DType::kBf16 || type == DType::kF16;
}

using F16 = _Float16;

// The upper half of an f32. The compiler's own type converts through a library call, which keeps
// loops from vectorizing.
struct Bf16 {
  uint16_t bits;

  Bf16() = default;
  // Rounds to nearest, ties to even. NaN stays NaN.
  explicit Bf16(float value) {
    const auto wide = std::bit_cast<uint32_t>(value);
    const bool is_nan = (wide & 0x7FFFFFFF) > 0x7F800000;
    bits = is_nan ? (wide >> 16) | 0x40 : (wide + 0x7FFF + ((wide >> 16) & 1)) >> 16;
  }
  explicit operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }
};

template <class T>
consteval DType dtype_of() {
  if (std::is_same_v<T, float>) return DType::kF32;
  if (std::is_same_v<T, Bf16>) return DType::kBf16;
  if (std::is_same_v<T, F16>) return DType::kF16;
  if (std::is_same_v<T, E4m3>) return DType::kE4m3;
  if (std::is_same_v<T, E8m0>) return DType::kE8m0;
  if (std::is_same_v<T, int8_t>) return DType::kI8;
  if (std::is_same_v<T, uint8_t>) return DType::kU8;
  if (std::is_same_v<T, int32_t>) return DType::kI32;
  if (std::is_same_v<T, int64_t>) return DType::kI64;
  __builtin_unreachable();  // Not a constant expression, so any other type fails to compile.
}

// Converts `count` values between two types for which is_float holds.
void convert_floats(DType from, const void* source, DType to, void* target, int64_t count);

}  // namespace ingot
