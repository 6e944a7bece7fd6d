#include "core/quant/packed_matrix.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numeric>
#include <utility>
#include <vector>

#include "core/arithmetic.h"
#include "core/error.h"
#include "core/per_thread.h"
#include "core/quant/formats/pieces.h"
#include "core/quant/grid_rules.h"

namespace ingot {
namespace {

constexpr int64_t kLaneBytes = kLineBytes / kTileRows;
constexpr uint32_t kLowNibbles = 0x0F0F0F0F;

void check_matrix(const QuantSpec& spec, int64_t rows, int64_t columns) {
  check_weight_spec(spec);
  require(rows > 0 && std::in_range<int32_t>(rows) && columns > 0 && columns <= kMaxPackedColumns,
          "a quantized matrix needs at least one row and 1 to {} columns, not {} x {}",
          kMaxPackedColumns, rows, columns);
  require(spec.scale_bits == 0 || spec.group_size >= kBlockColumns || columns % kBlockColumns == 0,
          "{} needs a multiple of {} columns, not {}", to_string(spec), kBlockColumns, columns);
}

struct PartForm {
  bool exists;
  DType type;
  Shape shape;
};

// In the order of PackedMatrix::kParts.
[[gnu::cold]] std::array<PartForm, std::size(PackedMatrix::kParts)> forms_of(const QuantSpec& spec,
                                                                             int64_t rows,
                                                                             int64_t columns) {
  check_matrix(spec, rows, columns);
  const int64_t tiles = ceil_div(rows, kTileRows);
  const bool has_units = spec.scale_bits != 0;
  const DType of_groups = has_units ? DType::kI8 : spec.scale_type;
  const Shape groups = {tiles, spec.groups(columns), kTileRows};
  const Shape supers = {tiles, spec.supers(columns), kTileRows};
  const int64_t lines = ceil_div(columns, kBlockColumns) * bits_of(spec.format);
  return {{{true, DType::kU8, {tiles, lines, kLineBytes}},
           {true, of_groups, groups},
           {spec.has_offset(), of_groups, groups},
           {spec.has_row_sums(), DType::kF32, {rows}},
           {has_units, spec.scale_type, supers},
           {has_units && spec.has_offset(), spec.scale_type, supers}}};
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

constexpr uint32_t in_each_byte(uint32_t byte) { return byte * 0x01010101; }

// What a code of Layout::kPieces is stored plus.
uint32_t bias_of(NumberFormat format) {
  return in_each_byte(is_integer(format) ? -lowest_code(format) : 0);
}

// `lane` is the row's, in the tile's first line.
void write_pieces(NumberFormat format, const int8_t* codes, int64_t lines, uint8_t* lane) {
  const int bits = bits_of(format);
  const uint32_t bias = bias_of(format);
  for (int64_t first = 0; first < lines; first += bits) {
    std::array<uint32_t, 8> words = {};
    for (const auto& pieces : formats::kPieces[bits].of_step) {
      const uint32_t biased = load_lane(codes) ^ bias;
      for (const formats::Piece& piece : pieces)
        words[piece.line] |= (biased & in_each_byte(piece.mask)) >> piece.to << piece.from;
      codes += kLaneBytes;
    }
    for (int i = 0; i < bits; ++i) store_lane(words[i], lane + (first + i) * kLineBytes);
  }
}

void read_pieces(NumberFormat format, const uint8_t* lane, int64_t lines, int8_t* codes) {
  const int bits = bits_of(format);
  const uint32_t bias = bias_of(format);
  for (int64_t first = 0; first < lines; first += bits) {
    for (const auto& pieces : formats::kPieces[bits].of_step) {
      uint32_t biased = 0x80808080;  // The top bits stop the borrows.
      for (const formats::Piece& piece : pieces) {
        biased |= (load_lane(lane + (first + piece.line) * kLineBytes) >> piece.from << piece.to) &
                  in_each_byte(piece.mask);
      }
      store_lane((biased - bias) ^ 0x80808080, codes);
      codes += kLaneBytes;
    }
  }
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
int64_t first_of_row(const Tensor& scales, int64_t row) {
  return row / kTileRows * scales.columns() + row % kTileRows;
}

INGOT_VECTORIZED void gather_grids(const PackedMatrix::Parts& parts, const QuantSpec& spec,
                                   int64_t row, Grid* grids) {
  const int64_t first = first_of_row(parts.scales, row);
  const float unit = scale_unit(spec);
  const int32_t zero_point = spec.weight_zero_point();
  with_scale_type(parts.scales.dtype(), [&]<class Scale>(Scale) {
    const Scale* scales = parts.scales.data<Scale>() + first;
    const Scale* offsets = parts.offsets ? parts.offsets.data<Scale>() + first : nullptr;
    for (int64_t group = 0; group < parts.scales.shape()[1]; ++group) {
      grids[group] = {static_cast<float>(scales[group * kTileRows]) * unit, zero_point,
                      offsets != nullptr ? static_cast<float>(offsets[group * kTileRows]) : 0};
    }
  });
}

INGOT_VECTORIZED void scatter_grids(const Grid* grids, float unit, int64_t row,
                                    PackedMatrix::Parts& parts) {
  const int64_t first = first_of_row(parts.scales, row);
  with_scale_type(parts.scales.dtype(), [&]<class Scale>(Scale) {
    for (int64_t group = 0; group < parts.scales.shape()[1]; ++group) {
      const int64_t at = first + group * kTileRows;
      parts.scales.data<Scale>()[at] = static_cast<Scale>(grids[group].scale / unit);
      if (parts.offsets) parts.offsets.data<Scale>()[at] = static_cast<Scale>(grids[group].offset);
    }
  });
}

// Calls body(group, index of its integers, index of its units) along a row of two levels.
template <class Body>
void for_each_multiple(const PackedMatrix& matrix, int64_t row, const Body& body) {
  const int64_t each = matrix.spec().super_length(matrix.columns()) / matrix.spec().group_size;
  const int64_t groups = matrix.scales().shape()[1];
  const int64_t first = first_of_row(matrix.scales(), row);
  int64_t unit = first_of_row(matrix.parts().scale_units, row);
  for (int64_t group = 0; group < groups; unit += kTileRows) {
    for (const int64_t end = std::min(groups, group + each); group < end; ++group)
      body(group, first + group * kTileRows, unit);
  }
}

void gather_two_levels(const PackedMatrix& matrix, int64_t row, Grid* grids) {
  const PackedMatrix::Parts& parts = matrix.parts();
  const int32_t zero_point = matrix.spec().weight_zero_point();
  for_each_multiple(matrix, row, [&](int64_t group, int64_t at, int64_t unit) {
    Grid& grid = grids[group] = {.zero_point = zero_point,
                                 .scale_unit = parts.scale_units.data<F16>()[unit]};
    grid.scale = static_cast<float>(parts.scales.data<int8_t>()[at]) * grid.scale_unit;
    if (!parts.offsets) return;
    grid.offset_unit = parts.offset_units.data<F16>()[unit];
    grid.offset = static_cast<float>(parts.offsets.data<int8_t>()[at]) * grid.offset_unit;
  });
}

void scatter_two_levels(const Grid* grids, int64_t row, const PackedMatrix& matrix,
                        PackedMatrix::Parts& parts) {
  const auto integer = [](float unit, float value) {
    return static_cast<int8_t>(grid_rules::clamp(grid_rules::multiple_of(unit, value), -128, 127));
  };
  for_each_multiple(matrix, row, [&](int64_t group, int64_t at, int64_t unit) {
    const Grid& grid = grids[group];
    parts.scale_units.data<F16>()[unit] = static_cast<F16>(grid.scale_unit);
    parts.scales.data<int8_t>()[at] = integer(grid.scale_unit, grid.scale);
    if (!parts.offsets) return;
    parts.offset_units.data<F16>()[unit] = static_cast<F16>(grid.offset_unit);
    parts.offsets.data<int8_t>()[at] = integer(grid.offset_unit, grid.offset);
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
  const auto forms = forms_of(spec, rows, columns);
  for (size_t i = 0; i < forms.size(); ++i) {
    const auto& [exists, type, shape] = forms[i];
    const Tensor& part = parts_.*kParts[i].second;
    if (exists != static_cast<bool>(part)) {
      fail(ErrorCode::kCorrupt, "its {} are {}", kParts[i].first,
           exists ? "missing" : "not part of its grid");
    }
    if (exists && (part.dtype() != type || part.shape() != shape)) {
      fail(ErrorCode::kCorrupt, "the {} should be {} {}, but are {} {}", kParts[i].first,
           name_of(type), to_string(shape), name_of(part.dtype()), to_string(part.shape()));
    }
  }
}

PackedMatrix PackedMatrix::empty(const QuantSpec& spec, int64_t rows, int64_t columns,
                                 Device* device) {
  Parts parts;
  for (size_t i = 0; const auto& [exists, type, shape] : forms_of(spec, rows, columns))
    parts.*kParts[i++].second = exists ? Tensor::empty(type, shape, device) : Tensor();
  return {spec, rows, columns, std::move(parts)};
}

[[gnu::cold]] PackedMatrix PackedMatrix::with_parts(
    const std::function<Tensor(const Tensor&)>& transform) const {
  Parts parts;
  for (const auto& [name, part] : kParts) parts.*part = transform(parts_.*part);
  return {spec_, rows_, columns_, std::move(parts)};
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
      if (!std::ranges::all_of(grids, [](Grid grid) {
            return std::isfinite(grid.scale) && std::isfinite(grid.offset);
          })) {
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

int64_t PackedMatrix::bytes_for(const QuantSpec& spec, int64_t rows, int64_t columns) {
  int64_t bytes = 0;
  for (const auto& [exists, type, shape] : forms_of(spec, rows, columns))
    bytes += exists ? ingot::byte_size(type, shape) : 0;
  return bytes;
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
      break;
    case formats::Layout::kPieces:
      write_pieces(spec_.format, codes, lines, lane);
  }
  if (spec_.scale_bits != 0) return scatter_two_levels(grids, row, *this, parts_);
  scatter_grids(grids, scale_unit(spec_), row, parts_);
  if (row < rows_ && row_sums())
    parts_.row_sums.data()[row] = row_sum(spec_, codes, grids, columns_);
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
      break;
    case formats::Layout::kPieces:
      read_pieces(spec_.format, lane, lines, codes);
  }
  if (spec_.scale_bits != 0) return gather_two_levels(*this, row, grids);
  gather_grids(parts_, spec_, row, grids);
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
