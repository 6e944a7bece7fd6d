#include "core/quant/packed_matrix.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <utility>
#include <vector>

#include "core/arithmetic.h"
#include "core/error.h"

namespace ingot {
namespace {

constexpr int64_t kLaneBytes = kLineBytes / kTileRows;
constexpr uint32_t kLowNibbles = 0x0F0F0F0F;

void check_matrix(const QuantSpec& spec, int64_t rows, int64_t columns) {
  check_weight_spec(spec);
  require(rows > 0 && std::in_range<int32_t>(rows) && columns > 0 && columns <= kMaxPackedColumns,
          "a quantized matrix needs at least one row and 1 to {} columns, not {} x {}",
          kMaxPackedColumns, rows, columns);
}

Shape codes_shape(const QuantSpec& spec, int64_t rows, int64_t columns) {
  const int64_t row_bytes = round_up(columns, kBlockColumns) * bits_of(spec.format) / 8;
  return {ceil_div(rows, kTileRows), row_bytes / kLaneBytes, kLineBytes};
}

Shape scales_shape(const QuantSpec& spec, int64_t rows, int64_t columns) {
  return {ceil_div(rows, kTileRows), spec.groups(columns), kTileRows};
}

void expect(std::string_view part, const Tensor& tensor, DType type, const Shape& shape) {
  if (tensor.dtype() != type || tensor.shape() != shape) {
    fail(ErrorCode::kCorrupt, "the {} should be {} {}, but are {} {}", part, name_of(type),
         to_string(shape), name_of(tensor.dtype()), to_string(tensor.shape()));
  }
}

uint32_t load_lane(const void* source) {
  uint32_t lane = 0;
  std::memcpy(&lane, source, sizeof lane);
  return lane;
}

void store_lane(uint32_t lane, void* target) { std::memcpy(target, &lane, sizeof lane); }

// Turns four nibbles that hold code + 8 into four signed bytes. The top bit stops the borrows.
uint32_t widen_nibbles(uint32_t lane) {
  return (((lane & kLowNibbles) | 0x80808080) - 0x08080808) ^ 0x80808080;
}

// `codes` is padded with zeros to whole blocks.
INGOT_VECTORIZED float sum_of_values(const int8_t* codes, const Grid* grids, int64_t columns,
                                     int64_t group_length) {
  double sum = 0;
  for (int64_t first = 0; first < columns; first += group_length, ++grids) {
    int32_t total = 0;
    for (int64_t i = first; i < std::min(first + group_length, columns); i += kBlockColumns) {
      total = std::accumulate(codes + i, codes + i + kBlockColumns, total);
    }
    sum += static_cast<double>(total) * grids->scale;
  }
  return static_cast<float>(sum);
}

// A row's scales lie a tile's height apart.
INGOT_VECTORIZED void gather_scales(const Tensor& scales, int64_t row, Grid* grids) {
  const auto gather = [&](const auto* tile) {
    for (int64_t group = 0; group < scales.shape()[1]; ++group) {
      grids[group] = {static_cast<float>(tile[group * kTileRows + row % kTileRows])};
    }
  };
  scales.dtype() == DType::kF16 ? gather(scales.row<F16>(row / kTileRows))
                                : gather(scales.row<float>(row / kTileRows));
}

INGOT_VECTORIZED void scatter_scales(const Grid* grids, int64_t row, Tensor& scales) {
  const auto scatter = [&]<class Scale>(Scale* tile) {
    for (int64_t group = 0; group < scales.shape()[1]; ++group) {
      tile[group * kTileRows + row % kTileRows] = static_cast<Scale>(grids[group].scale);
    }
  };
  scales.dtype() == DType::kF16 ? scatter(scales.row<F16>(row / kTileRows))
                                : scatter(scales.row<float>(row / kTileRows));
}

}  // namespace

PackedMatrix::PackedMatrix(const QuantSpec& spec, int64_t rows, int64_t columns, Tensor codes,
                           Tensor scales, Tensor row_sums)
    : spec_(spec),
      rows_(rows),
      columns_(columns),
      codes_(std::move(codes)),
      scales_(std::move(scales)),
      row_sums_(std::move(row_sums)) {
  check_matrix(spec, rows, columns);
  expect("codes", codes_, DType::kU8, codes_shape(spec, rows, columns));
  expect("scales", scales_, spec.scale_type, scales_shape(spec, rows, columns));
  expect("row sums", row_sums_, DType::kF32, {rows});
}

PackedMatrix::PackedMatrix(const QuantSpec& spec, int64_t rows, int64_t columns)
    : spec_(spec), rows_(rows), columns_(columns) {
  check_matrix(spec, rows, columns);
  codes_ = Tensor::empty(DType::kU8, codes_shape(spec, rows, columns));
  scales_ = Tensor::empty(spec.scale_type, scales_shape(spec, rows, columns));
  row_sums_ = Tensor::empty(DType::kF32, {rows});
  const std::vector<int8_t> zeros(round_up(columns, kBlockColumns));
  const std::vector<Grid> grids(spec.groups(columns));
  for (int64_t row = rows; row % kTileRows != 0; ++row) write_row(row, zeros.data(), grids.data());
}

PackedMatrix PackedMatrix::quantize(const Tensor& values, const QuantSpec& spec,
                                    ThreadPool& threads) {
  const int64_t columns = values.columns();
  PackedMatrix packed(spec, values.rows(), columns);
  const std::byte* source = values.bytes().data();
  threads.for_ranges(packed.codes_.rows(), kTileRows * columns, [&](int64_t begin, int64_t end) {
    std::vector<float> widened(columns);
    std::vector<int8_t> codes(round_up(columns, kBlockColumns));
    std::vector<Grid> grids(spec.groups(columns));
    for (int64_t row = begin * kTileRows; row < std::min(end * kTileRows, values.rows()); ++row) {
      convert_floats(values.dtype(), source + row * columns * size_of(values.dtype()), DType::kF32,
                     widened.data(), columns);
      quantize_row(spec, widened.data(), columns, codes.data(), grids.data());
      if (!std::ranges::all_of(grids, [](Grid grid) { return std::isfinite(grid.scale); })) {
        fail(ErrorCode::kNumeric, "row {} holds a NaN, or a value too large for {} scales", row,
             name_of(spec.scale_type));
      }
      packed.write_row(row, codes.data(), grids.data());
    }
  });
  return packed;
}

PackedMatrix PackedMatrix::from_codes(const QuantSpec& spec, const Tensor& codes,
                                      const Tensor& scales) {
  PackedMatrix packed(spec, codes.rows(), codes.columns());
  const Tensor stored_scales = scales.to(spec.scale_type).to(DType::kF32);
  std::vector<int8_t> padded(round_up(codes.columns(), kBlockColumns));
  std::vector<Grid> grids(spec.groups(codes.columns()));
  expect("scales", stored_scales, DType::kF32, {codes.rows(), std::ssize(grids)});
  const auto [low, high] = std::ranges::minmax(codes.values<int8_t>());
  require(low >= lowest_code(spec.format) && high <= highest_code(spec.format),
          "codes from {} to {} do not fit {}", low, high, to_string(spec));
  for (int64_t row = 0; row < codes.rows(); ++row) {
    std::copy_n(codes.row<int8_t>(row), codes.columns(), padded.begin());
    for (size_t group = 0; group < grids.size(); ++group) {
      grids[group] = {stored_scales.row(row)[group]};
    }
    packed.write_row(row, padded.data(), grids.data());
  }
  return packed;
}

int64_t PackedMatrix::byte_size() const {
  return codes_.byte_size() + scales_.byte_size() + row_sums_.byte_size();
}

void PackedMatrix::write_row(int64_t row, const int8_t* codes, const Grid* grids) {
  uint8_t* lane = codes_.row<uint8_t>(row / kTileRows) + row % kTileRows * kLaneBytes;
  const int64_t lines = codes_.shape()[1];
  if (spec_.format == NumberFormat::kInt4) {
    for (int64_t line = 0; line < lines; ++line) {
      const uint32_t low = load_lane(codes + 8 * line) & kLowNibbles;
      const uint32_t high = load_lane(codes + 8 * line + 4) & kLowNibbles;
      store_lane((low | high << 4) ^ 0x88888888, lane + line * kLineBytes);
    }
  } else {
    for (int64_t line = 0; line < lines; ++line) {
      store_lane(load_lane(codes + 4 * line), lane + line * kLineBytes);
    }
  }
  scatter_scales(grids, row, scales_);
  if (row < rows_) {
    row_sums_.data()[row] = sum_of_values(codes, grids, columns_, spec_.group_length(columns_));
  }
}

void PackedMatrix::read_row(int64_t row, int8_t* codes, Grid* grids) const {
  const uint8_t* lane = codes_.row<uint8_t>(row / kTileRows) + row % kTileRows * kLaneBytes;
  const int64_t lines = codes_.shape()[1];
  if (spec_.format == NumberFormat::kInt4) {
    for (int64_t line = 0; line < lines; ++line) {
      const uint32_t nibbles = load_lane(lane + line * kLineBytes);
      store_lane(widen_nibbles(nibbles), codes + 8 * line);
      store_lane(widen_nibbles(nibbles >> 4), codes + 8 * line + 4);
    }
  } else {
    for (int64_t line = 0; line < lines; ++line) {
      store_lane(load_lane(lane + line * kLineBytes), codes + 4 * line);
    }
  }
  gather_scales(scales_, row, grids);
}

void PackedMatrix::dequantize(int64_t first_row, int64_t count, float* values) const {
  std::vector<int8_t> codes(round_up(columns_, kBlockColumns));
  std::vector<Grid> grids(spec_.groups(columns_));
  for (int64_t i = 0; i < count; ++i) {
    read_row(first_row + i, codes.data(), grids.data());
    dequantize_row(spec_, codes.data(), grids.data(), columns_, values + i * columns_);
  }
}

}  // namespace ingot
