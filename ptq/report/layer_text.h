#pragma once

#include <string>

#include "core/backend.h"

namespace ingot::report {

// The grids of the weights, the inputs and the outputs, as in "int4/32 x int8/32 -> fp8/tensor".
inline std::string scheme_text(const LinearWeights& layer) {
  const PackedMatrix* packed = layer.weight.packed();
  std::string text = packed != nullptr ? to_string(packed->spec())
                                       : std::string(name_of(layer.weight.dense()->dtype()));
  if (layer.inputs) text += " x " + to_string(*layer.inputs);
  if (layer.outputs) text += " -> " + to_string(*layer.outputs);
  return text;
}

// As stored: with scales and padding.
inline double bits_per_weight(const Weight& weight) {
  return 8.0 * static_cast<double>(weight.byte_size()) /
         static_cast<double>(weight.rows() * weight.columns());
}

}  // namespace ingot::report
