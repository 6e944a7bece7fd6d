#include "core/dtype.h"

#include <array>

#include "core/arithmetic.h"
#include "core/error.h"

namespace ingot {
namespace {

struct Traits {
  std::string_view name;
  int64_t size;
};

// In the order of the enum.
constexpr std::array<Traits, 12> kTraits = {{
    {"f32", 4},
    {"bf16", 2},
    {"f16", 2},
    {"f64", 8},
    {"i8", 1},
    {"u8", 1},
    {"i16", 2},
    {"i32", 4},
    {"i64", 8},
    {"bool", 1},
    {"e4m3", 1},
    {"e8m0", 1},
}};

template <class Body>
void with_float_type(DType type, const Body& body) {
  if (type == DType::kF32) return body(float{});
  if (type == DType::kBf16) return body(Bf16{});
  return body(F16{});
}

INGOT_VECTORIZED void convert(DType from, const void* source, DType to, void* target,
                              int64_t count) {
  with_float_type(from, [=]<class From>(From) {
    with_float_type(to, [=]<class To>(To) {
      for (int64_t i = 0; i < count; ++i) {
        static_cast<To*>(target)[i] = To(static_cast<float>(static_cast<const From*>(source)[i]));
      }
    });
  });
}

}  // namespace

int64_t size_of(DType type) { return kTraits[static_cast<size_t>(type)].size; }

std::string_view name_of(DType type) { return kTraits[static_cast<size_t>(type)].name; }

std::optional<DType> dtype_named(std::string_view name) {
  for (size_t i = 0; i < kTraits.size(); ++i) {
    if (kTraits[i].name == name) return static_cast<DType>(i);
  }
  return std::nullopt;
}

void convert_floats(DType from, const void* source, DType to, void* target, int64_t count) {
  require(is_float(from) && is_float(to), "cannot convert {} to {}", name_of(from), name_of(to));
  convert(from, source, to, target, count);
}

}  // namespace ingot
