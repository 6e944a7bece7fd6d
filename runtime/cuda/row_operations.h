#pragma once

// Launches of the row kernels that inference and training share. Call them within Operands::of().

#include <cstdint>
#include <optional>

#include "core/backend.h"
#include "runtime/cuda/kernels/rows.h"
#include "runtime/cuda/operands.h"

namespace ingot::cuda {

// A matrix on the GPU whose rows are computed as they are read.
struct LazyRows {
  RowSource source;
  int64_t count;
};

LazyRows plain_rows(Operands& operands, const Tensor& values);
LazyRows normalized_rows(Operands& operands, const NormWeights& weights, const Tensor& input);
LazyRows activated_rows(Operands& operands, Activation activation, const Tensor& input,
                        const Tensor& factor);

// Rounded to `grid` and back, if there is one.
void write_rows(Gpu& gpu, const LazyRows& rows, const std::optional<QuantSpec>& grid, void* output,
                DType type = DType::kF32);

// A direction of -1 undoes Backend::rotate.
void rotate_rows(Gpu& gpu, Operands& operands, const Tensor& rotations, int64_t head_size,
                 float direction, Tensor& heads);

PackedParts packed_parts(Operands& operands, const PackedMatrix& matrix);
// The rows `ids` of a table, or all of them if that is null. `ids` is on the device.
void read_rows(Gpu& gpu, Operands& operands, const Weight& table, const int32_t* ids, int64_t count,
               void* output, DType type);

}  // namespace ingot::cuda
