#include "runtime/interchange/import/stored_layer.h"

#include <algorithm>
#include <cmath>

#include "core/arithmetic.h"
#include "core/error.h"

namespace ingot::importing {
namespace {

using Layout = StoredCodes::Layout;

template <class Stored>
Tensor converted(const Tensor& tensor) {
  Tensor result = Tensor::empty(DType::kF32, tensor.shape());
  std::ranges::transform(tensor.values<Stored>(), result.data(),
                         [](Stored value) { return static_cast<float>(value); });
  return result;
}

bool has_nibbles(Layout layout) {
  return layout == Layout::kNibbles || layout == Layout::kOffsetNibbles;
}

void unpack(Layout layout, const uint8_t* bytes, int64_t count, int8_t* codes) {
  const int offset = layout == Layout::kOffsetNibbles ? 8
                     : layout == Layout::kOffsetBytes ? 128
                                                      : 0;
  if (has_nibbles(layout)) {
    for (int64_t i = 0; i < count; ++i)
      codes[i] = static_cast<int8_t>(((bytes[i / 2] >> (i % 2 * 4)) & 0xF) - offset);
  } else {
    for (int64_t i = 0; i < count; ++i) codes[i] = static_cast<int8_t>(bytes[i] - offset);
  }
}

}  // namespace

StoredLayer::StoredLayer(TensorMap& tensors, const std::string& layer) {
  const std::string prefix = layer + ".";
  auto at = tensors.lower_bound(prefix);
  while (at != tensors.end() && at->first.starts_with(prefix)) {
    parts_[at->first.substr(prefix.size())] = std::move(at->second);
    at = tensors.erase(at);
  }
}

Tensor StoredLayer::take(std::string_view part) {
  const auto found = parts_.find(part);
  return found == parts_.end() ? Tensor() : parts_.extract(found).mapped();
}

Tensor StoredLayer::take_required(std::string_view part) {
  Tensor tensor = take(part);
  if (!tensor) fail(ErrorCode::kCorrupt, "its {} is missing", part);
  return tensor;
}

PackedMatrix packed(QuantSpec grid, const Shape& shape, const StoredCodes& stored,
                    ThreadPool& threads) {
  const int64_t rows = shape[0];
  const int64_t columns = shape[1];
  const bool shifted = stored.zero_points && std::ranges::any_of(stored.zero_points.values(),
                                                                 [](float z) { return z != 0; });
  if (shifted) {
    if (grid.format != NumberFormat::kInt4 || grid.group_rows != 1)
      fail(ErrorCode::kUnsupported, "{} weights with zero points are not supported",
           to_string(grid));
    grid.rule = ScaleRule::kOffset;
  } else if (is_integer(grid.format) && holds_f16_values(stored.scales)) {
    grid.scale_type = DType::kF16;
  }
  check_weight_spec(grid);
  const int64_t height = grid.group_rows == kAllRows ? rows : grid.group_rows;
  const Shape grids_shape = {ceil_div(rows, height), grid.groups(columns)};
  const Tensor scales = with_shape(stored.scales, grids_shape, "scales");
  const Tensor zeros =
      shifted ? with_shape(stored.zero_points, grids_shape, "zero points") : Tensor();
  // Codes in words are padded to whole ones.
  const int64_t word = size_of(stored.codes.dtype());
  const int64_t row_words = ceil_div(ceil_div(columns, has_nibbles(stored.layout) ? 2 : 1), word);
  const Tensor codes = with_shape(stored.codes, {rows, row_words}, "codes");
  const auto* bytes = reinterpret_cast<const uint8_t*>(codes.bytes().data());

  PackedMatrix matrix = PackedMatrix::build(
      grid, rows, columns, threads, [&](int64_t row, int8_t* row_codes, Grid* grids) {
        unpack(stored.layout, bytes + row * row_words * word, columns, row_codes);
        for (int64_t i = 0; i < scales.columns(); ++i) {
          const float scale = scales.row(row / height)[i];
          grids[i] = {.scale = scale, .offset = shifted ? -zeros.row(row)[i] * scale : 0};
        }
      });
  if (!std::isfinite(largest_magnitude(matrix.row_sums().values())))
    fail(ErrorCode::kNumeric, "its weights hold a NaN or an infinity");
  codes.release_pages();
  scales.release_pages();
  return matrix;
}

Tensor values_of(const PackedMatrix& matrix) {
  Tensor values = Tensor::empty(DType::kF32, {matrix.rows(), matrix.columns()});
  matrix.dequantize(0, matrix.rows(), values.data());
  return values;
}

bool fits_int4(const Tensor& codes) {
  return std::ranges::all_of(codes.values<int8_t>(), [](int8_t code) {
    return code >= lowest_code(NumberFormat::kInt4) && code <= highest_code(NumberFormat::kInt4);
  });
}

bool holds_f16_values(const Tensor& values) {
  return std::ranges::all_of(values.values(), [](float value) {
    return static_cast<float>(static_cast<F16>(value)) == value;
  });
}

Tensor as_f32(const Tensor& tensor) {
  if (!tensor || tensor.dtype() == DType::kF32) return tensor;
  Tensor result;
  switch (tensor.dtype()) {
    case DType::kBf16:
    case DType::kF16:
      result = tensor.to(DType::kF32);
      break;
    case DType::kE4m3:
      result = converted<E4m3>(tensor);
      break;
    case DType::kI8:
      result = converted<int8_t>(tensor);
      break;
    case DType::kI32:
      result = converted<int32_t>(tensor);
      break;
    case DType::kI64:
      result = converted<int64_t>(tensor);
      break;
    default:
      fail(ErrorCode::kUnsupported, "scales and zero points cannot be {}", name_of(tensor.dtype()));
  }
  tensor.release_pages();
  return result;
}

Shape squeezed(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

Tensor with_shape(const Tensor& tensor, const Shape& shape, std::string_view part) {
  if (squeezed(tensor.shape()) != squeezed(shape)) {
    fail(ErrorCode::kCorrupt, "the shape of its {} is {}, but the configuration calls for {}", part,
         to_string(tensor.shape()), to_string(shape));
  }
  return tensor.reshaped(shape);
}

}  // namespace ingot::importing
