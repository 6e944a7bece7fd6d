#pragma once

#include <cstdint>

#include "runtime/cuda/kernels/kernel.h"

namespace ingot::cuda {

inline constexpr int kSamplingThreads = 1024;
inline constexpr int kLargestVocabulary = 1 << 22;

// choose_token(), with a block for each row. Draws run through the tokens from the likeliest down.
struct ChooseTokens {
  const float* logits;
  int vocabulary;
  float temperature;
  int top_k;
  float top_p;
  const double* draws;
  int32_t* tokens;  // -1 where the logits are not finite.
};
Kernel<ChooseTokens> choose_tokens_kernel();

}  // namespace ingot::cuda
