#pragma once

#include <array>

#include "core/quant/formats/traits.h"

namespace ingot::formats {

// NormalFloat, from QLoRA (Dettmers et al., 2023): quantiles of a normal distribution, with an
// exact zero. They have the four digits that torchao keeps, so that both round alike.
struct Nf4 : Listed<Nf4> {
  static constexpr const char* kName = "nf4";
  static constexpr int kFormatVersion = 1;
  static constexpr const char* kStoredName = kName;
  static constexpr std::array<float, 16> kValues = {
      -1.0f,   -0.6962f, -0.5251f, -0.3949f, -0.2844f, -0.1848f, -0.0911f, 0.0f,
      0.0796f, 0.1609f,  0.2461f,  0.3379f,  0.4407f,  0.5626f,  0.7230f,  1.0f};
};

}  // namespace ingot::formats
