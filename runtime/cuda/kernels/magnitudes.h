#pragma once

#include <cstdint>

#include "runtime/cuda/kernels/kernel.h"

namespace ingot::cuda {

inline constexpr int kMagnitudeThreads = 64;

// What calibration counts, with a thread for each channel.
struct CountMagnitudes {
  const float* values;
  int rows;
  int channels;
  float* largest;  // Not finite if a value was not.
  double* sums;
  int32_t* histogram;  // Of all channels together. It starts as zeros.
};
Kernel<CountMagnitudes> count_magnitudes_kernel();

}  // namespace ingot::cuda
