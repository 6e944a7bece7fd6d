#include "runtime/interchange/export/gguf_blocks.h"

#include <algorithm>
#include <span>
#include <string>

#include "core/error.h"

namespace ingot::exporting {
namespace {

std::string nearest_to(const QuantSpec& grid) {
  if (grid.format_version() > 1) return "what `quantize` or `qat` makes with --for gguf";
  if (bits_of(grid.format) == 8) return R"(a recipe with rules { layers: "*" weights: "int8/32" })";
  const bool has_larger_groups = grid.group_size > kBlockColumns && grid.group_size <= 256;
  return has_larger_groups ? format("--scheme w4a8 --group-size {}", grid.group_size)
                           : "--scheme w4a8";
}

[[noreturn]] void refuse(const QuantSpec& grid, std::string_view reason) {
  fail(ErrorCode::kUnsupported,
       "GGUF cannot hold these {} weights exactly: {}; the nearest that it holds is {}",
       to_string(grid), reason, nearest_to(grid));
}

std::string_view why_no_type_holds(const QuantSpec& grid) {
  using enum NumberFormat;
  if (grid.format == kE4m3 || grid.then_e4m3) return "it has no fp8 type";
  if (grid.has_offset() && !grid.is_affine())
    return "their scales and offsets are f32, and its own are f16";
  return is_integer(grid.format) || grid.format == kIq4 ? "it has no type with their scales"
                                                        : "it has no type with their values";
}

float nearest_f16(float value) { return static_cast<F16>(value); }

}  // namespace

const gguf::Type& ggml_type_for(const Weight& matrix) {
  if (const Tensor* dense = matrix.dense()) return gguf::float_type(dense->dtype());
  if (matrix.columns() % kBlockColumns != 0) {
    fail(ErrorCode::kUnsupported,
         "GGUF cannot hold quantized rows of {} values, since its blocks have {}; leave the layer "
         R"(in float, with weights: "none" in a recipe's rule)",
         matrix.columns(), kBlockColumns);
  }
  const QuantSpec& grid = matrix.packed()->spec();
  const gguf::Type* type = gguf::type_like(grid);
  if (type == nullptr) refuse(grid, why_no_type_holds(grid));
  if (matrix.columns() % type->block_values != 0) {
    refuse(grid, format("a row of {} values is not made of blocks of {}", matrix.columns(),
                        type->block_values));
  }
  return *type;
}

// Those of a 16-bit checkpoint may be f16 values, although they are stored in f32.
void check_scales(const Weight& matrix) {
  if (matrix.packed() == nullptr || matrix.packed()->spec().scale_type != DType::kF32) return;
  const QuantSpec& spec = matrix.packed()->spec();
  CodedRow coded(*matrix.packed());
  for (int64_t row = 0; row < matrix.rows(); ++row) {
    coded.read(row);
    for (int64_t first = 0; first < matrix.columns(); first += kBlockColumns) {
      const Grid& grid = coded.grids[first / coded.group_length];
      // A group of zeros gets the least scale that its rule allows, and needs none.
      const bool is_unused = nearest_f16(grid.scale) == 0 && is_integer(spec.format) &&
                             std::ranges::count(std::span(&coded.codes[first], kBlockColumns),
                                                grid.zero_point) == kBlockColumns;
      if (nearest_f16(grid.scale) != grid.scale && !is_unused)
        refuse(spec, "their scales need f32, and its own are f16");
      if (nearest_f16(grid.offset) != grid.offset)
        refuse(spec, "their offsets need f32, and its own are f16");
    }
  }
  release_pages(matrix);
}

int64_t count_moved_codes(const Weight& matrix) {
  const PackedMatrix* packed = matrix.packed();
  if (packed == nullptr || packed->spec().format != NumberFormat::kInt8) return 0;
  const int64_t count = std::ranges::count(packed->codes().values<uint8_t>(),
                                           static_cast<uint8_t>(lowest_code(NumberFormat::kInt8)));
  release_pages(matrix);
  return count;
}

RowEncoder ggml_rows(const Weight& weight, const gguf::Type& type) {
  if (!type.grid) return float_rows(weight, type.float_type);
  return [&type, coded = CodedRow(*weight.packed())](int64_t row, std::byte* target) mutable {
    coded.read(row);
    gguf::pack_row(type, coded.matrix.spec(), coded.codes.data(), coded.grids.data(),
                   coded.matrix.columns(), target);
  };
}

}  // namespace ingot::exporting
