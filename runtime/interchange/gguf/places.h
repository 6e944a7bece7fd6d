#pragma once

// Where llama.cpp keeps each of a model's layers.

#include <cstdint>
#include <map>
#include <string>

#include "runtime/model/family.h"

namespace ingot::gguf {

// Llama 3's scaling of RoPE and Phi's have no keys. They are tensors of what each frequency is
// divided by.
inline constexpr const char* kRopeDivisorsName = "rope_freqs.weight";
inline constexpr const char* kShortDivisorsName = "rope_factors_short.weight";
inline constexpr const char* kLongDivisorsName = "rope_factors_long.weight";

// Neighbours with one name are stacked into one tensor.
struct Place {
  std::string name;                   // Without ".weight" or ".bias".
  int64_t interleaved_head_size = 0;  // 0 leaves its rows in their order.

  // Which of the layer's rows the file has at `row`. llama.cpp's Llama rotates neighbouring values
  // of a head, where Ingot pairs its two halves.
  int64_t layer_row(int64_t row) const {
    if (interleaved_head_size == 0) return row;
    const int64_t within = row % interleaved_head_size;
    return row - within + within % 2 * (interleaved_head_size / 2) + within / 2;
  }
  // The inverse of that.
  int64_t stored_row(int64_t row) const {
    if (interleaved_head_size == 0) return row;
    const int64_t half = interleaved_head_size / 2;
    const int64_t within = row % interleaved_head_size;
    return row - within + within % half * 2 + within / half;
  }
};

// By the names of layers_of(spec), and of layers that this model may lack.
std::map<std::string, Place> places_of(const runtime::ModelSpec& spec,
                                       const runtime::GgufForm& form);

}  // namespace ingot::gguf
