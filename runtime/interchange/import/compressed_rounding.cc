#include "runtime/interchange/import/compressed_rounding.h"

#include <algorithm>
#include <cmath>

#include "core/arithmetic.h"
#include "core/error.h"
#include "core/quant/quantizer.h"
#include "core/small_floats.h"

namespace ingot::importing {
namespace {

float rounded_to(DType type, float value) {
  if (type == DType::kBf16) return static_cast<float>(Bf16(value));
  return type == DType::kF16 ? static_cast<float>(static_cast<F16>(value)) : value;
}

// The nearest code, and the even one in a tie.
int8_t code_of(NumberFormat format, float steps) {
  int8_t code = 0;
  encode({.format = format}, {.scale = 1}, &steps, 1, &code);
  return code;
}

}  // namespace

Tensor rounded_codes(const QuantSpec& grid, const Tensor& weight, const StoredCodes& stored,
                     DType arithmetic, ThreadPool& threads) {
  const int64_t columns = weight.columns();
  const int64_t height = grid.group_rows == kAllRows ? weight.rows() : grid.group_rows;
  const int64_t length = grid.group_length(columns);
  const Shape grids_shape = {ceil_div(weight.rows(), height), grid.groups(columns)};
  const Tensor scales = with_shape(stored.scales, grids_shape, "scales");
  const Tensor zeros =
      stored.zero_points ? with_shape(stored.zero_points, grids_shape, "zero points") : Tensor();
  Tensor codes = Tensor::empty(DType::kI8, weight.shape());
  threads.for_ranges(weight.rows(), columns, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const Tensor values = weight.slice_rows(row, 1).to(DType::kF32);
      for (int64_t i = 0; i < columns; ++i) {
        const float quotient = values.data()[i] / scales.row(row / height)[i / length];
        const float zero = zeros ? zeros.row(row / height)[i / length] : 0;
        if (!std::isfinite(quotient + zero))
          fail(ErrorCode::kNumeric, "its weights over their scales hold a NaN or an infinity");
        const float steps = rounded_to(arithmetic, rounded_to(arithmetic, quotient) + zero);
        codes.row<int8_t>(row)[i] = code_of(grid.format, steps);
      }
    }
  });
  weight.release_pages();
  return codes;
}

}  // namespace ingot::importing
