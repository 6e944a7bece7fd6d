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

// The four lanes that hold a block put each of its lines together. Every lane of the warp calls it;
// one that lies past the row's last block has no `block`.
__device__ inline void write_pieces(NumberFormat format, const Codes& codes, int first,
                                    uint8_t* block) {
  const int bits = bits_of(format);
  const uint32_t bias = is_integer(format) ? 0x01010101U << (bits - 1) : 0;
  const uint32_t words[2] = {codes.word(0) ^ bias, codes.word(4) ^ bias};
  for (int line = 0; line < bits; ++line) {
    uint32_t own = 0;
    for_pieces(bits, first, [&](int half, formats::Piece piece) {
      if (piece.line == line)
        own |= (words[half] & piece.mask * 0x01010101U) >> piece.to << piece.from;
    });
    // No two lanes have the same bit.
    const uint32_t whole = reduce_lanes(own, Sum(), 4);
    if (block != nullptr && line % 4 == lane_index() % 4)
      writable_at<uint32_t>(block + 64 * line) = whole;
  }
}

// Stores a scale or an offset of the group that starts at column `first`, and with two levels the
// unit of a super-group that starts there.
__device__ inline void write_number(const QuantSpec& spec, const PackedRow& place, int first,
                                    float value, float unit, uint8_t* numbers, uint8_t* units) {
  const int64_t index = place.group_index(first);
  if (spec.scale_bits != 0) {
    writable_at<int8_t>(numbers + index) =
        static_cast<int8_t>(grid_rules::clamp(grid_rules::multiple_of(unit, value), -128, 127));
    if ((first & (spec.super_size - 1)) != 0) return;
    writable_at<uint16_t>(units + 2 * place.super_index(first)) =
        static_cast<uint16_t>(f16_pair(unit, 0));
  } else if (spec.scale_type == DType::kF32) {
    writable_at<float>(numbers + 4 * index) = value;
  } else if (spec.scale_type == DType::kF16) {
    writable_at<uint16_t>(numbers + 2 * index) = static_cast<uint16_t>(f16_pair(value, 0));
  } else {
    numbers[index] = E8m0(value).bits;
  }
}

__device__ inline void write_grid(const PackedParts& matrix, const PackedRow& place, int first,
                                  const Grid& grid) {
  const QuantSpec& spec = matrix.spec;
  write_number(spec, place, first, grid.scale, grid.scale_unit, matrix.scales, matrix.scale_units);
  if (!spec.has_offset()) return;
  write_number(spec, place, first, grid.offset, grid.offset_unit, matrix.offsets,
               matrix.offset_units);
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
  const QuantSpec& spec = matrix.spec;
  const bool is_padding = index >= matrix.rows;
  const PackedRow place(matrix, index);
  double sum = 0;
  row.for_octets(0, 1, [&](int first) {
    const int left = is_padding ? 0 : matrix.columns - first;
    const Octet x = row.read(first);
    const Codes codes = encode(x, first, left);
    const bool is_stored = first < round_up(matrix.columns, kBlockColumns);
    if (facts_of(spec.format).layout == formats::Layout::kPieces) {
      write_pieces(spec.format, codes, first,
                   is_stored ? place.codes(first / kBlockColumns * kBlockColumns) : nullptr);
    } else if (is_stored) {
      write_codes(spec.format, codes, place.codes(first));
    }
    if (!is_stored) return;
    if ((first & (spec.group_size - 1)) == 0)
      write_grid(matrix, place, first, is_padding ? Grid() : codes.grid);
    // No code can stand for a NaN, so the row's sum does.
    sum += (spec.has_row_sums() ? sum_of_values(spec, codes, left) : 0) +
           0 * ((x[0] + x[1] + x[2] + x[3]) + (x[4] + x[5] + x[6] + x[7]));
  });
  sum = reduce_block(sum, Sum());
  if (thread_index() != 0 || is_padding) return;
  if (spec.has_row_sums()) {
    matrix.row_sums[index] = static_cast<float>(sum);
  } else if (sum != 0) {
    // With no sum to hold the NaN, the first scale takes it.
    write_number(spec, place, 0, NAN, NAN, matrix.scales, matrix.scale_units);
  }
}

// Padding reads the first row, and keeps nothing of it.
__device__ inline int row_to_read(const PackedParts& matrix) {
  return static_cast<int>(blockIdx.x) < matrix.rows ? blockIdx.x : 0;
}

// Asking for just one block on a processor keeps the assembler from spilling to fit a second.
template <class Rounding>
__global__ __launch_bounds__(kMostRowThreads, 1) void pack_rows(INGOT_ARGUMENTS(PackRows) a) {
  const PackedParts matrix = known_as<Rounding>(a.target);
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
  const int size = matrix.spec.scale_bits != 0 ? matrix.spec.super_size : matrix.spec.group_size;
  return row * matrix.supers + (size == kPerRow ? 0 : column / size);
}

template <class Rounding>
__global__ __launch_bounds__(kMostRowThreads, 1) void repack_rows(INGOT_ARGUMENTS(RepackRows) a) {
  const PackedParts start = known_as<Rounding>(a.start);
  const QuantSpec& spec = start.spec;
  const int index = row_to_read(start);
  const RowSource source = {a.values, start.columns};
  write_row(known_as<Rounding>(a.target), RowReader(source, index),
            [&](const Octet& x, int first, int left) {
              const int column = std::min(first, start.columns - 1);
              Codes codes(spec, PackedRow(start, index).grid(column), x, left);
              if (a.factors != nullptr)
                codes.grid = grid_rules::rescaled(spec, codes.grid,
                                                  a.factors[factor_index(start, index, column)]);
              return codes;
            });
}

// Adds an octet's share of the gradient of its group's scale.
__device__ inline float add_scale_gradient(const PackedParts& matrix, const float* value_gradient,
                                           int64_t row, int first, float sum) {
  const Octet codes =
      PackedRow(matrix, static_cast<int>(row)).values(first, {1, matrix.spec.weight_zero_point()});
  const Octet gradient = Octet::load(value_gradient + row * matrix.columns, first, matrix.columns);
#pragma unroll
  for (int i = 0; i < kOctet; ++i) sum = fmaf(codes[i], gradient[i], sum);
  return sum;
}

template <class Rounding>
__global__ __launch_bounds__(kReadThreads) void factor_gradient(INGOT_ARGUMENTS(FactorGradient) a) {
  follow_earlier_kernels();
  const PackedParts matrix = known_as<Rounding>(a.packed);
  const int64_t index = int64_t{blockIdx.x} * kReadThreads + thread_index();
  const int64_t row = index / matrix.groups;
  if (row >= matrix.rows) return;
  const int length = matrix.spec.group_size == kPerRow ? matrix.columns : matrix.spec.group_size;
  const int begin = static_cast<int>(index % matrix.groups) * length;
  const PackedRow place(matrix, static_cast<int>(row));
  float sum = 0;
  for (int first = begin; first < std::min(begin + length, matrix.columns); first += kOctet)
    sum = add_scale_gradient(matrix, a.value_gradient, row, first, sum);
  a.result[index] = sum * place.grid(begin).scale / a.factors[index];
}

__global__ __launch_bounds__(kReadThreads) void unit_gradient(INGOT_ARGUMENTS(FactorGradient) a) {
  follow_earlier_kernels();
  const PackedParts& matrix = a.packed;
  const int64_t index = int64_t{blockIdx.x} * (kReadThreads / kWarpSize) + warp_index();
  const int64_t row = index / matrix.supers;
  if (row >= matrix.rows) return;
  const int length = matrix.spec.super_size == kPerRow ? matrix.columns : matrix.spec.super_size;
  const int begin = static_cast<int>(index % matrix.supers) * length;
  const int end = std::min(begin + length, matrix.columns);
  const PackedRow place(matrix, static_cast<int>(row));
  float sum = 0;
  for (int first = begin + lane_index() * kOctet; first < end; first += kChunk)
    sum = fmaf(add_scale_gradient(matrix, a.value_gradient, row, first, 0), place.grid(first).scale,
               sum);
  sum = reduce_lanes(sum, Sum());
  if (lane_index() == 0) a.result[index] = sum / a.factors[index];
}

}  // namespace

Kernel<RepackRows> repack_rows_kernel(const QuantSpec& grid) {
  return for_weight_grid(
      grid, []<class Rounding>(Rounding) { return kernel_of<RepackRows>(repack_rows<Rounding>); });
}

Kernel<FactorGradient> factor_gradient_kernel(const QuantSpec& grid) {
  if (grid.scale_bits != 0) return kernel_of<FactorGradient>(unit_gradient);
  return for_weight_grid(grid, []<class Rounding>(Rounding) {
    return kernel_of<FactorGradient>(factor_gradient<Rounding>);
  });
}

Kernel<PackRows> block_magnitudes_kernel() { return kernel_of<PackRows>(block_magnitudes); }

Kernel<PackRows> pack_rows_kernel(const QuantSpec& grid) {
  return for_weight_grid<KnownGrid<grids::kQ4>, KnownGrid<grids::kQ8>,
                         KnownGrid<grids::kTorchaoInt4>>(
      grid, []<class Rounding>(Rounding) { return kernel_of<PackRows>(pack_rows<Rounding>); });
}

}  // namespace ingot::cuda
