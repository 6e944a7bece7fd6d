#include "runtime/cuda/row_operations.h"

#include <bit>

#include "runtime/cuda/geometry.h"

namespace ingot::cuda {

namespace {

bool can_round_rows(const QuantSpec& grid, int64_t columns) {
  if (grid.format_version() > 1 || !facts_of(grid.format).has_gpu_kernels) return false;
  if (grid.group_rows == kAllRows) return true;
  const bool is_wide = grid.group_size == kPerRow || grid.group_size > kWarpSize * kOctet;
  return (grid.group_size == kPerRow ||
          (grid.group_size >= kOctet && std::has_single_bit<unsigned>(grid.group_size))) &&
         (!is_wide || columns <= kMaxPackedColumns);
}

}  // namespace

LazyRows plain_rows(Operands& operands, const Tensor& values) {
  return {{operands.in(values), static_cast<int>(values.columns())}, values.rows()};
}

LazyRows normalized_rows(Operands& operands, const NormWeights& weights, const Tensor& input) {
  LazyRows rows = plain_rows(operands, input);
  rows.source.step =
      weights.kind == NormKind::kLayer ? RowSource::Step::kLayerNorm : RowSource::Step::kRmsNorm;
  rows.source.epsilon = weights.epsilon;
  rows.source.gain = operands.in(weights.gain);
  rows.source.bias = operands.in(weights.bias);
  return rows;
}

LazyRows activated_rows(Operands& operands, Activation activation, const Tensor& input,
                        const Tensor& factor) {
  LazyRows rows = plain_rows(operands, input);
  rows.source.step = RowSource::Step::kActivation;
  rows.source.sigmoid = sigmoid_argument(activation);
  rows.source.factor = operands.in(factor);
  return rows;
}

void write_rows(Gpu& gpu, const LazyRows& rows, const std::optional<QuantSpec>& grid, void* output,
                DType type) {
  if (grid && !can_round_rows(*grid, rows.source.columns)) {
    fail(ErrorCode::kUnsupported, "a GPU cannot round rows of {} values to {}", rows.source.columns,
         to_string(*grid));
  }
  gpu.launch(write_rows_kernel(grid), over_rows(rows.count, rows.source.columns),
             {rows.source, grid.value_or(QuantSpec()), output, type});
}

void rotate_rows(Gpu& gpu, Operands& operands, const Tensor& rotations, int64_t head_size,
                 float direction, Tensor& heads) {
  gpu.launch(
      rotate_kernel(), {{heads.rows()}, kElementThreads},
      {operands.in(rotations), static_cast<int>(rotations.columns()), static_cast<int>(head_size),
       direction, operands.in_out(heads), static_cast<int>(heads.columns())});
}

PackedParts packed_parts(Operands& operands, const PackedMatrix& matrix) {
  if (!facts_of(matrix.spec().format).has_gpu_kernels) {
    fail(ErrorCode::kUnsupported, "{} weights run only on the CPU", to_string(matrix.spec()));
  }
  const auto address = [&]<class T>(const Tensor& part, T /*type*/) {
    return static_cast<T*>(const_cast<void*>(operands.in<void>(part)));
  };
  return {matrix.spec(),
          static_cast<int>(matrix.rows()),
          static_cast<int>(matrix.columns()),
          static_cast<int>(matrix.scales().shape()[1]),
          static_cast<int>(matrix.spec().supers(matrix.columns())),
          address(matrix.codes(), uint8_t{}),
          address(matrix.scales(), uint8_t{}),
          address(matrix.offsets(), uint8_t{}),
          address(matrix.row_sums(), float{}),
          address(matrix.parts().scale_units, uint8_t{}),
          address(matrix.parts().offset_units, uint8_t{})};
}

void read_rows(Gpu& gpu, Operands& operands, const Weight& table, const int32_t* ids, int64_t count,
               void* output, DType type) {
  ReadRows read = {
      .ids = ids, .count = static_cast<int>(count), .output = output, .output_type = type};
  if (table.packed() != nullptr) {
    read.table = packed_parts(operands, *table.packed());
  } else {
    read.table.columns = static_cast<int>(table.columns());
    read.dense = operands.in<void>(*table.dense());
    read.dense_type = table.dense()->dtype();
  }
  gpu.launch(read_rows_kernel(read.table.spec),
             {{ceil_div(count, 8), ceil_div(table.columns(), kReadThreads)}, kReadThreads}, read);
}

}  // namespace ingot::cuda
