#include "runtime/cuda/kernels/packed_row.cuh"
#include "runtime/cuda/kernels/row_walk.cuh"
#include "runtime/cuda/kernels/rows.h"

namespace ingot::cuda {
namespace {

__device__ inline void write_codes(NumberFormat format, const Codes& codes, uint8_t* target) {
  const formats::Layout layout = facts_of(format).layout;
  if (layout == formats::Layout::kColumns) {
#pragma unroll
    for (int i = 0; i < kOctet; ++i) target[16 * i] = codes.values[i];
  } else if (layout == formats::Layout::kBytes) {
    writable_at<uint32_t>(target) = codes.word(0);
    writable_at<uint32_t>(target + 64) = codes.word(4);
  } else {
    writable_at<uint32_t>(target) =
        ((codes.word(0) & 0x0F0F0F0F) | (codes.word(4) & 0x0F0F0F0F) << 4) ^
        (is_integer(format) ? 0x88888888 : 0);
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

// Writes this block's row from encode(values, first column, columns left). A row that only fills
// the last tile has none left.
template <class Encode>
__device__ inline void write_row(const PackedParts& matrix, const RowReader& row,
                                 const Encode& encode) {
  const int index = static_cast<int>(blockIdx.x);
  const bool is_padding = index >= matrix.rows;
  const PackedRow place(matrix, index);
  double sum = 0;
  row.for_octets(0, 1, [&](int first) {
    const int left = is_padding ? 0 : matrix.columns - first;
    const Octet x = row.read(first);
    const Codes codes = encode(x, first, left);
    if (first >= round_up(matrix.columns, kBlockColumns)) return;
    write_codes(matrix.spec.format, codes, place.codes(first));
    if ((first & (matrix.spec.group_size - 1)) == 0)
      write_grid(matrix, is_padding ? Grid() : codes.grid, place.group_index(first));
    // No code can stand for a NaN, so the row's sum does.
    sum += sum_of_values(matrix.spec, codes, left) +
           0 * ((x[0] + x[1] + x[2] + x[3]) + (x[4] + x[5] + x[6] + x[7]));
  });
  sum = reduce_block(sum, Sum());
  if (thread_index() == 0 && !is_padding) matrix.row_sums[index] = static_cast<float>(sum);
}

// Padding reads the first row, and keeps nothing of it.
__device__ inline int row_to_read(const PackedParts& matrix) {
  return static_cast<int>(blockIdx.x) < matrix.rows ? blockIdx.x : 0;
}

// Asking for just one block on a processor keeps the assembler from spilling to fit a second.
template <class Rounding>
__global__ __launch_bounds__(kMostRowThreads, 1) void pack_rows(INGOT_ARGUMENTS(PackRows) a) {
  PackedParts matrix = a.target;
  matrix.spec = Rounding::of(matrix.spec);
  const QuantSpec& spec = matrix.spec;
  const RowSource source = {a.values, matrix.columns};
  const RowReader row(source, row_to_read(matrix));
  const GroupRanges ranges(row, spec);
  write_row(matrix, row, [&](const Octet& x, int first, int left) {
    Range range = ranges.around(x, first);
    if (spec.group_rows > 1 && left > 0) {
      range.extreme = a.block_magnitudes[blockIdx.x / spec.group_rows * matrix.groups +
                                         first / spec.group_size];
    }
    return Codes(spec, range, x, left);
  });
}

__device__ inline int64_t factor_index(const PackedParts& matrix, int64_t row, int column) {
  return row * matrix.groups +
         (matrix.spec.group_size == kPerRow ? 0 : column / matrix.spec.group_size);
}

__global__ __launch_bounds__(kMostRowThreads, 1) void repack_rows(INGOT_ARGUMENTS(RepackRows) a) {
  const QuantSpec& spec = a.start.spec;
  const int index = row_to_read(a.start);
  const RowSource source = {a.values, a.start.columns};
  write_row(a.target, RowReader(source, index), [&](const Octet& x, int first, int left) {
    const int column = std::min(first, a.start.columns - 1);
    Codes codes(spec, PackedRow(a.start, index).grid(column), x, left);
    if (a.factors != nullptr)
      codes.grid =
          grid_rules::rescaled(spec, codes.grid, a.factors[factor_index(a.start, index, column)]);
    return codes;
  });
}

__global__ __launch_bounds__(kReadThreads) void factor_gradient(INGOT_ARGUMENTS(FactorGradient) a) {
  follow_earlier_kernels();
  const PackedParts& matrix = a.packed;
  const int64_t index = int64_t{blockIdx.x} * kReadThreads + thread_index();
  const int64_t row = index / matrix.groups;
  if (row >= matrix.rows) return;
  const int length = matrix.spec.group_size == kPerRow ? matrix.columns : matrix.spec.group_size;
  const int begin = static_cast<int>(index % matrix.groups) * length;
  const PackedRow place(matrix, static_cast<int>(row));
  float sum = 0;
  for (int first = begin; first < std::min(begin + length, matrix.columns); first += kOctet) {
    const Octet codes = place.values(first, {1});
    const Octet gradient =
        Octet::load(a.value_gradient + row * matrix.columns, first, matrix.columns);
#pragma unroll
    for (int i = 0; i < kOctet; ++i) sum = fmaf(codes[i], gradient[i], sum);
  }
  a.result[index] = sum * place.grid(begin).scale / a.factors[index];
}

}  // namespace

Kernel<RepackRows> repack_rows_kernel() { return kernel_of<RepackRows>(repack_rows); }
Kernel<FactorGradient> factor_gradient_kernel() {
  return kernel_of<FactorGradient>(factor_gradient);
}
Kernel<PackRows> block_magnitudes_kernel() { return kernel_of<PackRows>(block_magnitudes); }

Kernel<PackRows> pack_rows_kernel(const QuantSpec& grid) {
  return for_grid<KnownGrid<grids::kQ4>, KnownGrid<grids::kQ8>, KnownGrid<grids::kTorchaoInt4>>(
      grid, []<class Rounding>(Rounding) { return kernel_of<PackRows>(pack_rows<Rounding>); });
}

}  // namespace ingot::cuda
