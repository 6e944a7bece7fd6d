#pragma once

// What the readers of quantized layers share.

#include <optional>
#include <string>
#include <utility>

#include "core/quant/packed_matrix.h"
#include "runtime/model/model_data.h"

namespace ingot::importing {

// The tensors of one layer, by the last part of their names, such as "weight" or "scales".
class StoredLayer {
 public:
  // Moves them out of `tensors`.
  StoredLayer(TensorMap& tensors, const std::string& layer);

  // No tensor, if there is none of that name.
  Tensor take(std::string_view part);
  Tensor take_required(std::string_view part);
  // Those that have not been taken.
  TensorMap& parts() { return parts_; }

 private:
  TensorMap parts_;
};

struct QuantizedLayer {
  PackedMatrix weight;
  runtime::ActivationGrids activations;
};

// A matrix of codes, with their grids in plain row-major order.
struct StoredCodes {
  enum class Layout : uint8_t {
    kBytes,          // One code in each byte, as PackedMatrix takes it.
    kNibbles,        // Two in each, the even column low.
    kOffsetBytes,    // As kBytes, but with 128 added.
    kOffsetNibbles,  // As kNibbles, but with 8 added.
  };

  Tensor codes;  // Of any type. A row may end in padding.
  Layout layout = Layout::kBytes;
  Tensor scales;       // f32: one for each group or block of the grid.
  Tensor zero_points;  // f32, shaped as the scales, or no tensor.
};

// Keeps each code and scale. `grid` gives the format and the groups; the result's has f16 scales
// where those hold every scale exactly, and offsets where a zero point is not 0.
PackedMatrix packed(QuantSpec grid, const Shape& shape, const StoredCodes& stored,
                    ThreadPool& threads);

// In f32, for a layer that Ingot keeps in float.
Tensor values_of(const PackedMatrix& matrix);

bool fits_int4(const Tensor& codes);
// For a tensor of f32.
bool holds_f16_values(const Tensor& values);

// Of a tensor of any float type, or of i8, i32 or i64.
Tensor as_f32(const Tensor& tensor);

// Without its dimensions of size 1.
Shape squeezed(Shape shape);

// Reshapes a tensor that differs from `shape` only by dimensions of size 1, and fails on any other.
Tensor with_shape(const Tensor& tensor, const Shape& shape, std::string_view part);

}  // namespace ingot::importing
