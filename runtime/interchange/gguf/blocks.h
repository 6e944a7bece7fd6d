#pragma once

// ggml's tensor types, and where their blocks keep each bit. Codes and scales move in both
// directions without rounding: ggml's own quantizer would fit a new grid to the values, and undo
// their training.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "core/quant/quantizer.h"

namespace ingot::gguf {

struct Plane;

// A row is a run of blocks. A float type's block is one value.
struct Type {
  int32_t id;
  std::string_view name;
  int32_t file_type;  // The general.file_type of a model that is mostly of this type.
  int64_t block_values;
  int64_t block_bytes;
  std::optional<QuantSpec> grid;  // None for a float type.
  std::span<const Plane> planes;
  DType float_type = DType::kF32;

  int64_t bytes_of(int64_t values) const { return values / block_values * block_bytes; }
  // What llama.cpp rounds a layer's inputs to: int8, with a scale for each of the weights'
  // super-groups if they have any. None for a float type.
  std::optional<QuantSpec> input_grid() const;
};

// All that Ingot has.
std::span<const Type> types();
// Fails with kUnsupported, and with the name of the type, if Ingot lacks it.
const Type& type_with_id(uint32_t id);
// For f32, f16 or bf16.
const Type& float_type(DType type);
// The type whose codes, scales and offsets mean what this grid's do, or null. Scales of one level
// may be of another float type, or cover several blocks.
const Type* type_like(const QuantSpec& grid);

// Writes a row of a matrix on `grid` as blocks of type_like(grid), which `columns` fills. Scales of
// one level are rounded to the type's own. A code of -128 becomes -127: ggml's quantizer never
// writes it, and kernels that move signs between operands get it wrong.
void pack_row(const Type& type, const QuantSpec& grid, const int8_t* codes, const Grid* grids,
              int64_t columns, std::byte* blocks);

// Reads a row for a matrix on `grid`, which is the type's own, with any tensor scale.
void unpack_row(const Type& type, const QuantSpec& grid, const std::byte* blocks, int64_t columns,
                int8_t* codes, Grid* grids);

}  // namespace ingot::gguf
