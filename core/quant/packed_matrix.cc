#include "core/quant/packed_matrix.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <utility>
#include <vector>

#include "core/arithmetic.h"
#include "core/error.h"
#include "core/per_thread.h"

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
  const int64_t row_bytes =
      round_up(columns, kBlockColumns) * facts_of(spec.format).stored_bits() / 8;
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

template <class Body>
void with_scale_type(DType type, const Body& body) {
  if (type == DType::kF16) return body(F16{});
  if (type == DType::kE4m3) return body(E4m3{});
  if (type == DType::kE8m0) return body(E8m0{});
  return body(float{});
}

// What a stored scale is multiplied by.
float scale_unit(const QuantSpec& spec) {
  return spec.scale_type == DType::kE4m3 ? spec.tensor_scale_or_one() : 1;
}

// A row's scales lie a tile's height apart.
INGOT_VECTORIZED void gather_grids(const PackedMatrix::Parts& parts, float unit, int64_t row,
                                   Grid* grids) {
  const int64_t first = row / kTileRows * parts.scales.columns() + row % kTileRows;
  with_scale_type(parts.scales.dtype(), [&]<class Scale>(Scale) {
    for (int64_t group = 0; group < parts.scales.shape()[1]; ++group) {
      const int64_t at = first + group * kTileRows;
      grids[group] = {.scale = static_cast<float>(parts.scales.data<Scale>()[at]) * unit,
                      .offset = parts.offsets ? parts.offsets.data()[at] : 0};
    }
  });
}

INGOT_VECTORIZED void scatter_grids(const Grid* grids, float unit, int64_t row,
                                    PackedMatrix::Parts& parts) {
  const int64_t first = row / kTileRows * parts.scales.columns() + row % kTileRows;
  with_scale_type(parts.scales.dtype(), [&]<class Scale>(Scale) {
    for (int64_t group = 0; group < parts.scales.shape()[1]; ++group) {
      const int64_t at = first + group * kTileRows;
      parts.scales.data<Scale>()[at] = static_cast<Scale>(grids[group].scale / unit);
      if (parts.offsets) parts.offsets.data()[at] = grids[group].offset;
    }
  });
}

float row_sum(const QuantSpec& spec, const int8_t* codes, const Grid* grids, int64_t columns) {
  if (is_integer(spec.format) && !spec.has_offset()) {
    return sum_of_values(codes, grids, columns, spec.group_length(columns));
  }
  std::vector<float> values(columns);
  dequantize_row(spec, codes, grids, columns, values.data());
  return static_cast<float>(std::accumulate(values.begin(), values.end(), 0.0));
}

// A row as f32, which lasts until this thread's next call.
const float* float_row(const Tensor& matrix, int64_t row) {
  release_rows_before(matrix, row);
  if (matrix.dtype() == DType::kF32) return matrix.row(row);
  auto& widened = per_thread<std::vector<float>>([] {});
  widened.resize(matrix.columns());
  convert_floats(matrix.dtype(),
                 matrix.bytes().data() + row * matrix.columns() * size_of(matrix.dtype()),
                 DType::kF32, widened.data(), matrix.columns());
  return widened.data();
}

// The largest magnitude in each block of `height` rows by `length` columns, row after row.
std::vector<float> block_magnitudes(const Tensor& matrix, int64_t height, int64_t length) {
  const int64_t across = ceil_div(matrix.columns(), length);
  std::vector<float> largest(ceil_div(matrix.rows(), height) * across);
  for (int64_t row = 0; row < matrix.rows(); ++row) {
    const float* values = float_row(matrix, row);
    for (int64_t first = 0; first < matrix.columns(); first += length) {
      const float magnitude =
          largest_magnitude({values + first, values + std::min(first + length, matrix.columns())});
      if (!std::isfinite(magnitude))
        fail(ErrorCode::kNumeric, "row {} holds a NaN or an infinity", row);
      float& block = largest[row / height * across + first / length];
      block = std::max(block, magnitude);
    }
  }
  return largest;
}

}  // namespace

void release_rows_before(const Tensor& matrix, int64_t row) {
  constexpr int64_t kRows = 4096;
  if (matrix.is_mapped() && row > 0 && row % kRows == 0)
    matrix.slice_rows(row - kRows, kRows).release_pages();
}

PackedMatrix::PackedMatrix(const QuantSpec& spec, int64_t rows, int64_t columns, Parts parts)
    : spec_(spec), rows_(rows), columns_(columns), parts_(std::move(parts)) {
  check_matrix(spec, rows, columns);
  expect("codes", codes(), DType::kU8, codes_shape(spec, rows, columns));
  expect("scales", scales(), spec.scale_type, scales_shape(spec, rows, columns));
  if (spec.has_offset() || offsets()) expect("offsets", offsets(), DType::kF32, scales().shape());
  expect("row sums", row_sums(), DType::kF32, {rows});
}

PackedMatrix PackedMatrix::empty(const QuantSpec& spec, int64_t rows, int64_t columns,
                                 Device* device) {
  check_matrix(spec, rows, columns);
  const Shape groups = scales_shape(spec, rows, columns);
  return {spec,
          rows,
          columns,
          {Tensor::empty(DType::kU8, codes_shape(spec, rows, columns), device),
           Tensor::empty(spec.scale_type, groups, device),
           spec.has_offset() ? Tensor::empty(DType::kF32, groups, device) : Tensor(),
           Tensor::empty(DType::kF32, {rows}, device)}};
}

PackedMatrix PackedMatrix::with_parts(const std::function<Tensor(const Tensor&)>& transform) const {
  return {spec_,
          rows_,
          columns_,
          {transform(codes()), transform(scales()), transform(offsets()), transform(row_sums())}};
}

PackedMatrix PackedMatrix::build(const QuantSpec& spec, int64_t rows, int64_t columns,
                                 ThreadPool& threads, const RowSource& source) {
  PackedMatrix packed = empty(spec, rows, columns, nullptr);
  const std::vector<int8_t> zeros(round_up(columns, kBlockColumns));
  const std::vector<Grid> no_grids(spec.groups(columns));
  for (int64_t row = rows; row % kTileRows != 0; ++row)
    packed.write_row(row, zeros.data(), no_grids.data());
  const int64_t length = spec.group_length(columns);
  std::vector<float> largest(spec.then_e4m3 ? rows : 0);
  threads.for_ranges(packed.codes().rows(), kTileRows * columns, [&](int64_t begin, int64_t end) {
    std::vector<int8_t> codes(round_up(columns, kBlockColumns));
    std::vector<Grid> grids(spec.groups(columns));
    for (int64_t row = begin * kTileRows; row < std::min(end * kTileRows, rows); ++row) {
      source(row, codes.data(), grids.data());
      if (!std::ranges::all_of(grids, [](Grid grid) { return std::isfinite(grid.scale); })) {
        fail(ErrorCode::kNumeric, "row {} holds a NaN, or a value too large for {} scales", row,
             name_of(spec.scale_type));
      }
      packed.write_row(row, codes.data(), grids.data());
      for (int64_t i = 0; spec.then_e4m3 && i < columns; ++i) {
        largest[row] = std::max(largest[row],
                                std::abs(static_cast<float>(codes[i]) * grids[i / length].scale));
      }
    }
  });
  // The second grid is fitted to the first one's result, so no value lies beyond it.
  if (spec.then_e4m3) packed.spec_.tensor_scale = std::ranges::max(largest) / E4m3::kLargest;
  return packed;
}

PackedMatrix PackedMatrix::quantize(const Tensor& values, const QuantSpec& spec,
                                    ThreadPool& threads) {
  const int64_t rows = values.rows();
  const int64_t columns = values.columns();
  check_matrix(spec, rows, columns);
  if (spec.group_rows == 1) {
    const QuantSpec fitted = spec.scale_type == DType::kE4m3 && spec.tensor_scale == 0
                                 ? spec.fitted_to(block_magnitudes(values, rows, columns)[0])
                                 : spec;
    return build(fitted, rows, columns, threads, [&](int64_t row, int8_t* codes, Grid* grids) {
      quantize_row(fitted, float_row(values, row), columns, codes, grids);
    });
  }
  const int64_t height = spec.group_rows == kAllRows ? rows : spec.group_rows;
  const int64_t length = spec.group_length(columns);
  const std::vector<float> largest = block_magnitudes(values, height, length);
  return build(spec, rows, columns, threads, [&](int64_t row, int8_t* codes, Grid* grids) {
    const float* source = float_row(values, row);
    for (int64_t first = 0; first < columns; first += length, ++grids) {
      *grids = grid_for(spec,
                        {.extreme = largest[row / height * spec.groups(columns) + first / length]});
      encode(spec, *grids, source + first, std::min(length, columns - first), codes + first);
    }
  });
}

int64_t PackedMatrix::byte_size() const {
  return codes().byte_size() + scales().byte_size() + offsets().byte_size() +
         row_sums().byte_size();
}

void PackedMatrix::write_row(int64_t row, const int8_t* codes, const Grid* grids) {
  uint8_t* tile = parts_.codes.row<uint8_t>(row / kTileRows);
  uint8_t* lane = tile + row % kTileRows * kLaneBytes;
  const int64_t lines = parts_.codes.shape()[1];
  switch (facts_of(spec_.format).layout) {
    case formats::Layout::kNibbles: {
      const uint32_t plus_eight = is_integer(spec_.format) ? 0x88888888 : 0;
      for (int64_t line = 0; line < lines; ++line) {
        const uint32_t low = load_lane(codes + 8 * line) & kLowNibbles;
        const uint32_t high = load_lane(codes + 8 * line + 4) & kLowNibbles;
        store_lane((low | high << 4) ^ plus_eight, lane + line * kLineBytes);
      }
      break;
    }
    case formats::Layout::kBytes:
      for (int64_t line = 0; line < lines; ++line) {
        store_lane(load_lane(codes + 4 * line), lane + line * kLineBytes);
      }
      break;
    case formats::Layout::kColumns:
      for (int64_t i = 0; i < 4 * lines; ++i) tile[i * kTileRows + row % kTileRows] = codes[i];
  }
  scatter_grids(grids, scale_unit(spec_), row, parts_);
  if (row < rows_) parts_.row_sums.data()[row] = row_sum(spec_, codes, grids, columns_);
}

void PackedMatrix::read_row(int64_t row, int8_t* codes, Grid* grids) const {
  const uint8_t* tile = parts_.codes.row<uint8_t>(row / kTileRows);
  const uint8_t* lane = tile + row % kTileRows * kLaneBytes;
  const int64_t lines = parts_.codes.shape()[1];
  switch (facts_of(spec_.format).layout) {
    case formats::Layout::kNibbles: {
      const bool integers = is_integer(spec_.format);
      const auto widen = [=](uint32_t nibbles) {
        return integers ? widen_nibbles(nibbles) : nibbles & kLowNibbles;
      };
      for (int64_t line = 0; line < lines; ++line) {
        const uint32_t nibbles = load_lane(lane + line * kLineBytes);
        store_lane(widen(nibbles), codes + 8 * line);
        store_lane(widen(nibbles >> 4), codes + 8 * line + 4);
      }
      break;
    }
    case formats::Layout::kBytes:
      for (int64_t line = 0; line < lines; ++line) {
        store_lane(load_lane(lane + line * kLineBytes), codes + 4 * line);
      }
      break;
    case formats::Layout::kColumns:
      for (int64_t i = 0; i < 4 * lines; ++i)
        codes[i] = static_cast<int8_t>(tile[i * kTileRows + row % kTileRows]);
  }
  gather_grids(parts_, scale_unit(spec_), row, grids);
}

void PackedMatrix::dequantize(int64_t first_row, int64_t count, float* values) const {
  auto& codes = per_thread<std::vector<int8_t>>([] {});
  auto& grids = per_thread<std::vector<Grid>>([] {});
  codes.resize(round_up(columns_, kBlockColumns));
  grids.resize(spec_.groups(columns_));
  for (int64_t i = 0; i < count; ++i) {
    read_row(first_row + i, codes.data(), grids.data());
    dequantize_row(spec_, codes.data(), grids.data(), columns_, values + i * columns_);
  }
}

}  // namespace ingot
