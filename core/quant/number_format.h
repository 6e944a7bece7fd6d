#pragma once

// The list of number formats, and the one dispatch over it. formats/traits.h says what each states.

#include <array>
#include <cstdint>

#include "core/host_device.h"
#include "core/quant/formats/e2m1.h"
#include "core/quant/formats/e4m3.h"
#include "core/quant/formats/int2.h"
#include "core/quant/formats/int3.h"
#include "core/quant/formats/int4.h"
#include "core/quant/formats/int5.h"
#include "core/quant/formats/int6.h"
#include "core/quant/formats/int8.h"
#include "core/quant/formats/iq4.h"
#include "core/quant/formats/nf4.h"
#include "core/quant/formats/nl2.h"
#include "core/quant/formats/nl3.h"
#include "core/quant/formats/nl4.h"

// clang-format off
#define INGOT_NUMBER_FORMATS(ROW)                      \
  ROW(Int4) ROW(Int8) ROW(E4m3) ROW(E2m1) ROW(Nf4)     \
  ROW(Int2) ROW(Int3) ROW(Int5) ROW(Int6)              \
  ROW(Nl2) ROW(Nl3) ROW(Nl4) ROW(Iq4)
// clang-format on

namespace ingot {

#define INGOT_ENUMERATOR(Name) k##Name,
enum class NumberFormat : uint8_t { INGOT_NUMBER_FORMATS(INGOT_ENUMERATOR) };
#undef INGOT_ENUMERATOR

#define INGOT_ELEMENT(Name) NumberFormat::k##Name,
inline constexpr std::array kNumberFormats = {INGOT_NUMBER_FORMATS(INGOT_ELEMENT)};
#undef INGOT_ELEMENT

// Returns body(the format's traits). It is compiled for every format, so it cannot overlook one.
template <class Body>
INGOT_HOST_DEVICE constexpr auto with_format(NumberFormat format, const Body& body) {
  switch (format) {
#define INGOT_CASE(Name)      \
  case NumberFormat::k##Name: \
    return body(formats::Name());
    INGOT_NUMBER_FORMATS(INGOT_CASE)
#undef INGOT_CASE
  }
  __builtin_unreachable();
}

// A format's constants, for code that learns the format only as it runs.
struct FormatFacts {
  const char* name;
  const char* stored_name;
  int bits;
  formats::Layout layout;
  float largest;
  float lowest;
  float step;
  bool is_integer;
  int integer_factor;
  bool holds_activations;
  bool has_gpu_kernels;
  int format_version;
  bool is_lopsided;
};

template <class Format>
INGOT_HOST_DEVICE constexpr FormatFacts facts_of(Format /*traits*/) {
  float lowest = -Format::kLargest;
  if constexpr (requires { Format::kLowest; }) lowest = Format::kLowest;
  return {Format::kName,          Format::kStoredName,
          Format::kBits,          Format::kLayout,
          Format::kLargest,       lowest,
          Format::kStep,          Format::kIsInteger,
          Format::kIntegerFactor, Format::kHoldsActivations,
          Format::kHasGpuKernels, Format::kFormatVersion,
          Format::kIsLopsided};
}

// On the host it is a table, which keeps a switch over every format out of each caller.
#define INGOT_FACTS(Name) facts_of(formats::Name()),
inline constexpr FormatFacts kFormatFacts[] = {INGOT_NUMBER_FORMATS(INGOT_FACTS)};
#undef INGOT_FACTS

INGOT_HOST_DEVICE constexpr FormatFacts facts_of(NumberFormat format) {
#ifdef __CUDA_ARCH__
  return with_format(format, [](auto traits) { return facts_of(traits); });
#else
  return kFormatFacts[static_cast<int>(format)];
#endif
}

constexpr bool is_integer(NumberFormat format) { return facts_of(format).is_integer; }
constexpr int bits_of(NumberFormat format) { return facts_of(format).bits; }
constexpr float largest_value(NumberFormat format) { return facts_of(format).largest; }

// The two ends of an integer format.
constexpr int lowest_code(NumberFormat format) { return -(1 << (bits_of(format) - 1)); }
constexpr int highest_code(NumberFormat format) { return -lowest_code(format) - 1; }

// What a code stands for, before the scale.
inline float value_of(NumberFormat format, int8_t code) {
  return with_format(format, [=]<class Format>(Format) {
    if constexpr (Format::kIsInteger) {
      return static_cast<float>(code);
    } else {
      return Format::value_of(code);
    }
  });
}

}  // namespace ingot
