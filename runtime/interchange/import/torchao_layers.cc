#include "runtime/interchange/import/torchao_layers.h"

#include <algorithm>
#include <vector>

#include "core/error.h"
#include "core/quant/grids.h"

namespace ingot::importing {
namespace {

using runtime::LayerKind;

constexpr float kSmallestNormalF16 = 0x1p-14f;

}  // namespace

std::optional<QuantizedLayer> read_torchao_layer(const runtime::LayerSpec& layer,
                                                 StoredLayer& stored, ThreadPool& threads) {
  if (!stored.parts().contains("scales")) return std::nullopt;
  const Tensor scales = as_f32(stored.take("scales"));
  const Tensor codes = stored.take_required("weight");
  if (codes.dtype() != DType::kI8) {
    fail(ErrorCode::kUnsupported, "it has scales, so its weight should be i8, not {}",
         name_of(codes.dtype()));
  }
  // Four bits are stored in eight, and nothing else records which it is.
  const bool is_int4 = fits_int4(codes);
  if (!is_int4 && layer.kind == LayerKind::kLinear) {
    fail(ErrorCode::kUnsupported,
         "its codes take more than 4 bits; only the embedding and the output layer may be int8");
  }
  const int64_t groups = scales.size() / layer.shape[0];
  if (groups == 0 || layer.shape[1] % groups != 0) {
    fail(ErrorCode::kCorrupt, "scales of {} do not fit a weight of {}", to_string(scales.shape()),
         to_string(layer.shape));
  }
  QuantSpec grid = is_int4 ? grids::kTorchaoInt4 : grids::kTorchaoInt8;
  grid.group_size = groups == 1 ? kPerRow : static_cast<int>(layer.shape[1] / groups);
  return QuantizedLayer{
      packed(grid, layer.shape,
             {.codes = codes, .scales = scales, .zero_points = as_f32(stored.take("zeros"))},
             threads),
      {layer.multiplies() ? std::optional(grids::kAsymmetricInt8) : std::nullopt}};
}

QuantizedLayer convert_8da4w(const Tensor& weight, int group_size, ThreadPool& threads) {
  require(is_float(weight.dtype()), "its weight is {}, and has no scales", name_of(weight.dtype()));
  QuantSpec grid = Scheme::preset("8da4w", group_size).linear.weights;
  if (weight.dtype() == DType::kF16) grid.smallest_scale = kSmallestNormalF16;
  const int64_t groups = weight.columns() / group_size;
  StoredCodes stored = {.codes = Tensor::empty(DType::kI8, weight.shape()),
                        .scales = Tensor::empty(DType::kF32, {weight.rows(), groups})};
  threads.for_ranges(weight.rows(), weight.columns(), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const Tensor values = weight.slice_rows(row, 1).to(DType::kF32);
      Tensor scales = stored.scales.slice_rows(row, 1);
      for (int64_t i = 0; i < groups; ++i) {
        scales.data()[i] =
            grid_for(grid, range_of(grid, values.data() + i * group_size, group_size)).scale;
      }
      // PyTorch finds the scale in the weight's own type, and the codes from that in f32.
      scales.to(weight.dtype()).to(DType::kF32).clone().copy_to(scales);
      for (int64_t i = 0; i < groups; ++i) {
        encode(grid, {scales.data()[i]}, values.data() + i * group_size, group_size,
               stored.codes.row<int8_t>(row) + i * group_size);
      }
    }
  });
  weight.release_pages();
  return {packed(grid, weight.shape(), stored, threads), {grids::kAsymmetricInt8}};
}

}  // namespace ingot::importing
