#include "runtime/interchange/export/gguf_blocks.h"

#include <algorithm>
#include <cstring>
#include <span>
#include <string>

#include "core/error.h"

namespace ingot::exporting {
namespace {

constexpr int64_t kNvfp4Group = 16;
constexpr int8_t kLowestQ8Code = -127;

std::string nearest_to(const QuantSpec& grid) {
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

// Those of a 16-bit checkpoint may be, although they are stored in f32.
bool scales_are_f16(const PackedMatrix& matrix) {
  if (matrix.spec().scale_type == DType::kF16) return true;
  CodedRow coded(matrix);
  for (int64_t row = 0; row < matrix.rows(); ++row) {
    coded.read(row);
    for (int64_t first = 0; first < matrix.columns(); first += kBlockColumns) {
      const float scale = coded.scale_at(first);
      const auto rounded = static_cast<float>(static_cast<F16>(scale));
      // A group of zeros gets the least scale that its rule allows, and needs none.
      const bool is_unused =
          rounded == 0 &&
          std::ranges::count(std::span(&coded.codes[first], kBlockColumns), 0) == kBlockColumns;
      if (rounded != scale && !is_unused) return false;
    }
  }
  release_pages(matrix);
  return true;
}

const GgmlType& block_type_for(const PackedMatrix& matrix) {
  const QuantSpec& grid = matrix.spec();
  if (grid.format == NumberFormat::kE2m1) {
    return grid.scale_type == DType::kE8m0 ? kGgmlMxfp4 : kGgmlNvfp4;
  }
  if (grid.format == NumberFormat::kE4m3 || grid.then_e4m3) refuse(grid, "it has no fp8 type");
  if (grid.format != NumberFormat::kInt4 && grid.format != NumberFormat::kInt8)
    refuse(grid, "it has no type with their values");
  if (grid.has_offset()) refuse(grid, "their scales and offsets are f32, and its own are f16");
  if (!scales_are_f16(matrix)) refuse(grid, "their scales need f32, and its own are f16");
  return grid.format == NumberFormat::kInt4 ? kGgmlQ4 : kGgmlQ8;
}

template <class Value>
std::byte* put(Value value, std::byte* target) {
  std::memcpy(target, &value, sizeof value);
  return target + sizeof value;
}

// The first half of the codes goes in the low nibbles, and the second half in the high ones.
std::byte* put_nibbles(const int8_t* codes, int64_t count, int bias, std::byte* target) {
  for (int64_t j = 0; j < count / 2; ++j) {
    *target++ = static_cast<std::byte>((codes[j] + bias) | (codes[j + count / 2] + bias) << 4);
  }
  return target;
}

void put_block(const GgmlType& type, const CodedRow& row, int64_t first, std::byte* target) {
  const int8_t* codes = &row.codes[first];
  const float scale = row.scale_at(first);
  if (&type == &kGgmlQ4) {
    put_nibbles(codes, type.block_values, 8, put(static_cast<F16>(scale), target));
  } else if (&type == &kGgmlQ8) {
    std::transform(
        codes, codes + type.block_values, put(static_cast<F16>(scale), target),
        [](int8_t code) { return static_cast<std::byte>(std::max(code, kLowestQ8Code)); });
  } else if (&type == &kGgmlMxfp4) {
    put_nibbles(codes, type.block_values, 0, put(E8m0(scale), target));
  } else {
    for (int64_t i = 0; i < type.block_values; i += kNvfp4Group) {
      target = put(row.e4m3_scale_at(first + i), target);
    }
    for (int64_t i = 0; i < type.block_values; i += kNvfp4Group) {
      target = put_nibbles(codes + i, kNvfp4Group, 0, target);
    }
  }
}

}  // namespace

const GgmlType& ggml_type_for(const Weight& matrix) {
  if (const Tensor* dense = matrix.dense()) {
    if (dense->dtype() == DType::kF32) return kGgmlF32;
    return dense->dtype() == DType::kF16 ? kGgmlF16 : kGgmlBf16;
  }
  if (matrix.columns() % kBlockColumns != 0) {
    fail(ErrorCode::kUnsupported,
         "GGUF cannot hold quantized rows of {} values, since its blocks have {}; leave the layer "
         R"(in float, with weights: "none" in a recipe's rule)",
         matrix.columns(), kBlockColumns);
  }
  const GgmlType& type = block_type_for(*matrix.packed());
  if (matrix.columns() % type.block_values != 0) {
    refuse(matrix.packed()->spec(), format("a row of {} values is not made of blocks of {}",
                                           matrix.columns(), type.block_values));
  }
  return type;
}

int64_t count_moved_codes(const Weight& weight, const GgmlType& type) {
  if (&type != &kGgmlQ8) return 0;
  const int64_t count = std::ranges::count(weight.packed()->codes().values<uint8_t>(),
                                           static_cast<uint8_t>(kLowestQ8Code - 1));
  release_pages(weight);
  return count;
}

RowEncoder ggml_rows(const Weight& weight, const GgmlType& type) {
  if (&type == &kGgmlF32) return float_rows(weight, DType::kF32);
  if (weight.dense() != nullptr) return float_rows(weight, weight.dense()->dtype());
  return [&type, coded = CodedRow(*weight.packed())](int64_t row, std::byte* target) mutable {
    coded.read(row);
    for (int64_t first = 0; first < coded.matrix.columns(); first += type.block_values) {
      put_block(type, coded, first, target + type.bytes_of(first));
    }
  };
}

}  // namespace ingot::exporting
