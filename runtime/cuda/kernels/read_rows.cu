#include "runtime/cuda/kernels/packed_row.cuh"
#include "runtime/cuda/kernels/rows.h"

namespace ingot::cuda {
namespace {

__device__ inline float scale_at(const PackedParts& table, int64_t index) {
  const QuantSpec& spec = table.spec;
  if (spec.scale_type == DType::kF32) return at<float>(table.scales + 4 * index);
  if (spec.scale_type == DType::kF16)
    return floats_of_f16_pair(at<uint16_t>(table.scales + 2 * index)).x;
  if (spec.scale_type == DType::kE8m0) return static_cast<float>(at<E8m0>(table.scales + index));
  return static_cast<float>(at<E4m3>(table.scales + index)) *
         (spec.tensor_scale > 0 ? spec.tensor_scale : 1);
}

__device__ inline Octet unpack(const PackedParts& table, int row, int first) {
  const PackedRow place(table, row);
  const uint8_t* source = place.codes(first);
  const NumberFormat format = table.spec.format;
  int8_t codes[kOctet];
  if (format == NumberFormat::kE4m3) {
#pragma unroll
    for (int i = 0; i < kOctet; ++i) codes[i] = static_cast<int8_t>(source[16 * i]);
  } else {
    uint32_t low = at<uint32_t>(source);
    const uint32_t high =
        format == NumberFormat::kInt8 ? at<uint32_t>(source + 64) : low >> 4 & 0x0F0F0F0F;
    if (format != NumberFormat::kInt8) low &= 0x0F0F0F0F;
    const int bias = format == NumberFormat::kInt4 ? 8 : 0;
#pragma unroll
    for (int i = 0; i < kOctet; ++i)
      codes[i] = static_cast<int8_t>(((i < 4 ? low : high) >> (i % 4 * 8)) - bias);
  }
  const int64_t group = place.group_index(first);
  const Grid grid = {scale_at(table, group), 0,
                     table.offsets != nullptr ? table.offsets[group] : 0};
  Octet values;
  grid_rules::decode(table.spec, grid, codes, kOctet, values.values);
  return values;
}

// Neighbouring lanes take neighbouring rows, which lie side by side in a tile.
__global__ __launch_bounds__(kReadThreads) void read_rows(INGOT_ARGUMENTS(ReadRows) a) {
  follow_earlier_kernels();
  const int index = static_cast<int>(blockIdx.x) * 8 + thread_index() % 8;
  const int first = static_cast<int>(blockIdx.y) * kReadThreads + thread_index() / 8 * kOctet;
  const int64_t columns = a.table.columns;
  if (index >= a.count || first >= columns) return;
  const int row = a.ids != nullptr ? a.ids[index] : index;
  const Octet values = a.dense != nullptr ? Octet::load(a.dense_type, a.dense,
                                                        row * columns + first, (row + 1) * columns)
                                          : unpack(a.table, row, first);
  values.store(a.output_type, a.output, index * columns + first, (index + 1) * columns);
}

}  // namespace

Kernel<ReadRows> read_rows_kernel() { return kernel_of<ReadRows>(read_rows); }

}  // namespace ingot::cuda
