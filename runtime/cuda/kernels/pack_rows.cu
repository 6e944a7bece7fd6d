#include "runtime/cuda/kernels/packed_row.cuh"
#include "runtime/cuda/kernels/row_walk.cuh"
#include "runtime/cuda/kernels/rows.h"

namespace ingot::cuda {
namespace {

__device__ inline void write_codes(NumberFormat format, const Codes& codes, uint8_t* target) {
  if (format == NumberFormat::kE4m3) {
#pragma unroll
    for (int i = 0; i < kOctet; ++i) target[16 * i] = codes.values[i];
  } else if (format == NumberFormat::kInt8) {
    writable_at<uint32_t>(target) = codes.word(0);
    writable_at<uint32_t>(target + 64) = codes.word(4);
  } else {
    writable_at<uint32_t>(target) =
        ((codes.word(0) & 0x0F0F0F0F) | (codes.word(4) & 0x0F0F0F0F) << 4) ^
        (format == NumberFormat::kInt4 ? 0x88888888 : 0);
  }
}

__device__ inline void write_grid(const PackedParts& matrix, const Grid& grid, int64_t index) {
  if (matrix.spec.scale_type == DType::kF32) {
    writable_at<float>(matrix.scales + 4 * index) = grid.scale;
  } else if (matrix.spec.scale_type == DType::kF16) {
    writable_at<uint16_t>(matrix.scales + 2 * index) =
        static_cast<uint16_t>(f16_pair(grid.scale, 0));
  } else {
    matrix.scales[index] = E8m0(grid.scale).bits;
  }
  if (matrix.offsets != nullptr) matrix.offsets[index] = grid.offset;
}

__device__ inline double sum_of_values(const QuantSpec& spec, const Codes& codes, int left_in_row) {
  if (is_integer(spec.format) && !spec.has_offset()) {
    return static_cast<double>(__dp4a(static_cast<int>(codes.word(0)), 0x01010101,
                                      __dp4a(static_cast<int>(codes.word(4)), 0x01010101, 0))) *
           codes.grid.scale;
  }
  const Octet values = codes.decoded(spec, left_in_row);
  double sum = 0;
#pragma unroll
  for (int i = 0; i < kOctet; ++i) sum += values[i];
  return sum;
}

__global__ __launch_bounds__(kMostRowThreads) void block_magnitudes(INGOT_ARGUMENTS(PackRows) a) {
  follow_earlier_kernels();
  const PackedParts& matrix = a.target;
  const int64_t first_row = int64_t{blockIdx.x} * matrix.spec.group_rows;
  const int64_t end_row = std::min<int64_t>(first_row + matrix.spec.group_rows, matrix.rows);
  const int first = static_cast<int>(blockIdx.y) * matrix.spec.group_size;
  const int end = std::min(first + matrix.spec.group_size, matrix.columns);
  uint32_t largest = 0;  // As bits, among which NaN is the largest.
  for (int64_t row = first_row + warp_index(); row < end_row; row += warp_count()) {
    for (int i = first + lane_index(); i < end; i += kWarpSize) {
      largest =
          std::max(largest, std::bit_cast<uint32_t>(std::abs(a.values[row * matrix.columns + i])));
    }
  }
  largest = reduce_block(largest, Largest());
  if (thread_index() == 0)
    a.block_magnitudes[blockIdx.x * matrix.groups + blockIdx.y] = std::bit_cast<float>(largest);
}

template <class Rounding>
__global__ __launch_bounds__(kMostRowThreads) void pack_rows(INGOT_ARGUMENTS(PackRows) a) {
  PackedParts matrix = a.target;
  matrix.spec = Rounding::of(matrix.spec);
  const QuantSpec& spec = matrix.spec;
  const int index = static_cast<int>(blockIdx.x);
  // A row that only fills the last tile reads the first one, and keeps nothing of it.
  const bool is_padding = index >= matrix.rows;
  const RowSource source = {a.values, matrix.columns};
  const RowReader row(source, is_padding ? 0 : index);
  const GroupRanges ranges(row, spec);
  const PackedRow place(matrix, index);
  double sum = 0;
  row.for_octets(0, 1, [&](int first) {
    const Octet x = row.read(first);
    const int left = is_padding ? 0 : matrix.columns - first;
    Range range = ranges.around(x, first);
    if (spec.group_rows > 1 && left > 0) {
      range.extreme =
          a.block_magnitudes[index / spec.group_rows * matrix.groups + first / spec.group_size];
    }
    const Codes codes(spec, range, x, left);
    if (first >= round_up(matrix.columns, kBlockColumns)) return;
    write_codes(spec.format, codes, place.codes(first));
    if ((first & (spec.group_size - 1)) == 0)
      write_grid(matrix, is_padding ? Grid() : codes.grid, place.group_index(first));
    sum += sum_of_values(spec, codes, left);
  });
  sum = reduce_block(sum, Sum());
  if (thread_index() == 0 && !is_padding) matrix.row_sums[index] = static_cast<float>(sum);
}

}  // namespace

Kernel<PackRows> block_magnitudes_kernel() { return kernel_of<PackRows>(block_magnitudes); }

Kernel<PackRows> pack_rows_kernel(const QuantSpec& grid) {
  return for_grid<KnownGrid<grids::kQ4>, KnownGrid<grids::kQ8>, KnownGrid<grids::kTorchaoInt4>>(
      grid, []<class Rounding>(Rounding) { return kernel_of<PackRows>(pack_rows<Rounding>); });
}

}  // namespace ingot::cuda
