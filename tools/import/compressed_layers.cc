#include "tools/import/compressed_layers.h"

#include <algorithm>
#include <cmath>

#include "core/arithmetic.h"
#include "core/error.h"

namespace ingot::importing {
namespace {

using Layout = StoredCodes::Layout;

float take_scale(StoredLayer& stored, const std::string& part) {
  const float scale = with_shape(as_f32(stored.take_required(part)), {1}, part).data()[0];
  if (!std::isnormal(scale) || scale < 0) fail(ErrorCode::kNumeric, "its {} is {}", part, scale);
  return scale;
}

// `role` is "input" or "output".
std::optional<QuantSpec> calibrated(std::optional<QuantSpec> grid, const std::string& role,
                                    StoredLayer& stored) {
  stored.take(role + "_zero_point");  // Zero, or found at run time.
  if (!grid || !grid->is_calibrated()) return grid;
  // A global scale is a divisor.
  grid->tensor_scale = grid->scale_type == DType::kE4m3
                           ? 1 / take_scale(stored, role + "_global_scale")
                           : take_scale(stored, role + "_scale");
  return grid;
}

void take_codes(NumberFormat format, StoredLayer& stored, StoredCodes& result) {
  const bool is_packed = stored.parts().contains("weight_packed");
  result.codes = stored.take_required(is_packed ? "weight_packed" : "weight");
  DType expected = is_integer(format) ? DType::kI8 : DType::kE4m3;
  if (format == NumberFormat::kE2m1) {
    expected = DType::kU8;
    result.layout = Layout::kNibbles;
  } else if (is_packed) {
    expected = DType::kI32;
    result.layout = format == NumberFormat::kInt4   ? Layout::kOffsetNibbles
                    : format == NumberFormat::kInt8 ? Layout::kOffsetBytes
                                                    : Layout::kBytes;
  }
  if (result.codes.dtype() != expected) {
    fail(ErrorCode::kCorrupt, "its codes are {}, but the configuration calls for {}",
         name_of(result.codes.dtype()), name_of(expected));
  }
  if (format == NumberFormat::kInt4 && !is_packed && !fits_int4(result.codes))
    fail(ErrorCode::kCorrupt, "its codes do not fit the configuration's 4 bits");
}

Tensor take_scales(QuantSpec& grid, StoredLayer& stored) {
  const Tensor scales = stored.take_required("weight_scale");
  if (grid.scale_type == DType::kE8m0) {
    Tensor powers = Tensor::empty(DType::kF32, scales.shape());
    std::ranges::transform(scales.values<uint8_t>(), powers.data(), [](uint8_t bits) {
      return static_cast<float>(std::bit_cast<E8m0>(bits));
    });
    return powers;
  }
  if (grid.scale_type != DType::kE4m3) return as_f32(scales);
  if (scales.dtype() != DType::kE4m3)
    fail(ErrorCode::kCorrupt, "NVFP4's scales are e4m3, not {}", name_of(scales.dtype()));
  grid.tensor_scale = 1 / take_scale(stored, "weight_global_scale");
  Tensor products = as_f32(scales);
  for (float& scale : products.values()) scale *= grid.tensor_scale;
  return products;
}

// Those of packed codes are packed too, but along the rows.
Tensor take_zero_points(const QuantSpec& grid, const Shape& shape, StoredLayer& stored) {
  const Tensor words = stored.take("weight_zero_point");
  if (!words || words.dtype() != DType::kI32 || grid.group_rows != 1) return as_f32(words);
  const int bits = bits_of(grid.format);
  const int per_word = 32 / bits;
  Tensor zeros = Tensor::empty(DType::kF32, {shape[0], grid.groups(shape[1])});
  const Tensor matrix =
      with_shape(words, {ceil_div(shape[0], per_word), zeros.columns()}, "weight_zero_point");
  for (int64_t row = 0; row < zeros.rows(); ++row) {
    for (int64_t i = 0; i < zeros.columns(); ++i) {
      const int32_t word = matrix.row<int32_t>(row / per_word)[i];
      const int32_t field = (word >> (row % per_word * bits)) & ((1 << bits) - 1);
      zeros.row(row)[i] = static_cast<float>(field + lowest_code(grid.format));
    }
  }
  return zeros;
}

void check_group_order(const Tensor& indices, const QuantSpec& grid) {
  for (int64_t i = 0; i < indices.size(); ++i) {
    if (indices.data<int32_t>()[i] != i / grid.group_length(indices.size())) {
      fail(ErrorCode::kUnsupported,
           "weight_g_idx scatters its groups over the row; quantize with actorder \"weight\"");
    }
  }
}

}  // namespace

std::optional<QuantizedLayer> read_compressed_layer(const CompressedConfig& config,
                                                    const runtime::LayerSpec& layer,
                                                    StoredLayer& stored, ThreadPool& threads) {
  if (!stored.parts().contains("weight_scale")) return std::nullopt;
  const CompressedGroup* group = config.group_of(layer);
  if (group == nullptr)
    fail(ErrorCode::kCorrupt, "it has scales, but no group of quantization_config takes it");
  QuantSpec grid = group->weights;
  stored.take("weight_shape");  // The model's configuration gives it too.
  check_group_order(stored.take("weight_g_idx"), grid);
  if (!group->symmetric_weights && !stored.parts().contains("weight_zero_point"))
    fail(ErrorCode::kCorrupt, "its weight_zero_point is missing");
  StoredCodes codes = {.scales = take_scales(grid, stored),
                       .zero_points = take_zero_points(grid, layer.shape, stored)};
  take_codes(grid.format, stored, codes);
  QuantizedLayer result = {packed(grid, layer.shape, codes, threads)};
  if (layer.multiplies()) {
    result.activations = {calibrated(group->inputs, "input", stored),
                          calibrated(group->outputs, "output", stored)};
  }
  return result;
}

bool is_cache_scale(std::string_view name) {
  return name.ends_with(".k_scale") || name.ends_with(".v_scale") ||
         name.ends_with(".k_zero_point") || name.ends_with(".v_zero_point");
}

}  // namespace ingot::importing
