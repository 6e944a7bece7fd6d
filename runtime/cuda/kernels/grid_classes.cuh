#pragma once

// A kernel that follows a grid's rules is compiled for several classes of grids. The narrower the
// class, the more of the rules fold away. Its template parameter is one of the three structs here,
// whose of() returns the given grid with what the class knows of it.

#include "core/quant/scheme.h"
#include "runtime/cuda/kernels/common.cuh"

namespace ingot::cuda {

struct AnyGrid {
  __device__ static QuantSpec of(const QuantSpec& given) { return given; }
};

// Those of a file's first version that a GPU runs. Every grid of activations is one.
struct Version1Grid {
  // Their formats are the first four. A mask tells nvcc so, where an assumption does not.
  static constexpr int kFormatMask = 3;
  static_assert(std::ranges::all_of(kNumberFormats, [](NumberFormat format) {
    const FormatFacts facts = facts_of(format);
    return (static_cast<int>(format) <= kFormatMask) ==
           (facts.format_version == 1 && facts.has_gpu_kernels);
  }));

  __device__ static QuantSpec of(const QuantSpec& given) {
    QuantSpec spec = given;
    spec.scale_bits = 0;
    spec.format = static_cast<NumberFormat>(static_cast<int>(spec.format) & kFormatMask);
    if (spec.is_affine()) spec.rule = ScaleRule::kAbsMax;
    return spec;
  }
};

template <const QuantSpec& kGrid>
struct KnownGrid {
  static constexpr QuantSpec kValue = kGrid;
  __device__ static QuantSpec of(const QuantSpec& /*given*/) {
    constexpr QuantSpec kCopy = kValue;
    return kCopy;
  }
};

// For a grid of version 1: returns choose(the KnownGrid that it is, or else Version1Grid).
template <class... Known, class Choose>
auto for_grid(const QuantSpec& grid, const Choose& choose) {
  auto chosen = choose(Version1Grid());
  ((chosen = grid == Known::kValue ? choose(Known()) : chosen), ...);
  return chosen;
}

// The same for any grid of weights.
template <class... Known, class Choose>
auto for_weight_grid(const QuantSpec& grid, const Choose& choose) {
  return grid.format_version() == 1 ? for_grid<Known...>(grid, choose) : choose(AnyGrid());
}

}  // namespace ingot::cuda
