#include "runtime/interchange/import/compressed_layers.h"

#include <algorithm>
#include <cmath>

#include "core/arithmetic.h"
#include "core/error.h"
#include "core/small_floats.h"
#include "runtime/interchange/import/compressed_rounding.h"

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

// An uncompressed layer keeps even the scales of NVFP4 and MXFP4 in a wide float type.
template <class Narrow>
void check_scales_fit(const Tensor& scales, std::string_view type) {
  for (const float scale : scales.values()) {
    if (static_cast<float>(Narrow(scale)) != scale)
      fail(ErrorCode::kCorrupt, "its weight_scale holds {}, which is no {} value", scale, type);
  }
}

// For a layer that is saved uncompressed. `codes` has its zero points already.
void round_weight(QuantSpec& grid, const Shape& shape, StoredLayer& stored, StoredCodes& codes,
                  ThreadPool& threads) {
  const Tensor weight = with_shape(stored.take("weight"), shape, "weight");
  const Tensor scales = stored.take_required("weight_scale");
  codes.scales = as_f32(scales).clone();
  if (grid.scale_type == DType::kE8m0) check_scales_fit<E8m0>(codes.scales, "e8m0");
  if (grid.scale_type != DType::kE4m3) {
    const DType arithmetic = scales.dtype() == weight.dtype() ? weight.dtype() : DType::kF32;
    codes.codes = rounded_codes(grid, weight, codes, arithmetic, threads);
    return;
  }
  check_scales_fit<E4m3>(codes.scales, "e4m3");
  // The codes follow from the library's quotient, and the stored scales from Ingot's product.
  const float global_scale = take_scale(stored, "weight_global_scale");
  StoredCodes divided = {.scales = codes.scales.clone(), .zero_points = codes.zero_points};
  for (float& scale : divided.scales.values()) scale /= global_scale;
  codes.codes = rounded_codes(grid, weight, divided, DType::kF32, threads);
  grid.tensor_scale = 1 / global_scale;
  for (float& scale : codes.scales.values()) scale *= grid.tensor_scale;
}

// Before these two states the scales are not yet fitted, and after them the library no longer
// rounds a float weight.
void check_is_rounded_at_run_time(const std::string& status) {
  if (status == "frozen" || status == "calibration") return;
  fail(ErrorCode::kUnsupported,
       "a float weight with scales is not supported where quantization_status is '{:.80}', only "
       "where it is 'frozen' or 'calibration'",
       status);
}

// Those of packed codes are packed too, but along the rows.
Tensor take_zero_points(const QuantSpec& grid, const Shape& shape, StoredLayer& stored) {
  const Tensor words = stored.take("weight_zero_point");
  if (!is_integer(grid.format) && words && words.dtype() == DType::kU8) return {};  // MXFP4's.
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
  StoredCodes codes = {.zero_points = take_zero_points(grid, layer.shape, stored)};
  if (const auto weight = stored.parts().find("weight");
      weight != stored.parts().end() && is_float(weight->second.dtype())) {
    check_is_rounded_at_run_time(config.status);
    round_weight(grid, layer.shape, stored, codes, threads);
  } else {
    codes.scales = take_scales(grid, stored);
    take_codes(grid.format, stored, codes);
  }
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
