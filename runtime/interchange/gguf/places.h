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

// What stands in a tensor of divisors for a pair that does not turn.
inline constexpr float kStillDivisor = 1e30f;

// A delta net's value heads, each `size` rows or columns, from `first` on. Ingot has those of one
// key head together, and llama.cpp has them take turns among the key heads.
struct ValueHeads {
  int64_t first = 0;
  int64_t size = 1;
  int64_t key_heads = 1;
  int64_t group = 1;  // How many share a key head.

  bool is_reordered() const { return key_heads > 1 && group > 1; }
  // Which of the layer's the file has at that index, and the inverse.
  int64_t in_layer(int64_t index) const { return exchanged(index, key_heads, group); }
  int64_t in_file(int64_t index) const { return exchanged(index, group, key_heads); }

 private:
  int64_t exchanged(int64_t index, int64_t inner, int64_t outer) const {
    if (index < first || !is_reordered()) return index;
    const int64_t head = (index - first) / size;
    return index + (head % inner * outer + head / inner - head) * size;
  }
};

// Neighbours with one name are stacked into one tensor.
struct Place {
  std::string name;                   // Without ".weight" or ".bias".
  int64_t interleaved_head_size = 0;  // 0 leaves the rows of a head in their order.
  ValueHeads rows;
  ValueHeads columns;
  bool is_decay = false;  // Its weight is stored as -exp(weight).

  std::string weight_name() const { return name + (is_decay ? "_a" : ".weight"); }
  std::string bias_name() const { return name + (is_decay ? "_dt.bias" : ".bias"); }

  bool keeps_order() const {
    return interleaved_head_size == 0 && !rows.is_reordered() && !columns.is_reordered();
  }
  // Which of the layer's rows the file has at `row`. llama.cpp's Llama rotates neighbouring values
  // of a head, where Ingot pairs its two halves.
  int64_t layer_row(int64_t row) const {
    if (interleaved_head_size == 0) return rows.in_layer(row);
    const int64_t within = row % interleaved_head_size;
    return row - within + within % 2 * (interleaved_head_size / 2) + within / 2;
  }
  // The inverse of that.
  int64_t stored_row(int64_t row) const {
    if (interleaved_head_size == 0) return rows.in_file(row);
    const int64_t half = interleaved_head_size / 2;
    const int64_t within = row % interleaved_head_size;
    return row - within + within % half * 2 + within / half;
  }
};

// By the names of layers_of(spec), and of layers that this model may lack.
std::map<std::string, Place> places_of(const runtime::ModelSpec& spec,
                                       const runtime::GgufForm& form);
// By the form of its family, or as llama.cpp's `bert` and `modern-bert` have an encoder's.
std::map<std::string, Place> places_of(const runtime::ModelSpec& spec);

}  // namespace ingot::gguf
