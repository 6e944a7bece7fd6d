#include "core/autograd/row_reader.h"

#include <algorithm>
#include <utility>

#include "core/arithmetic.h"

namespace ingot {
namespace {

// A level is the sum of the gaps up to its code. Unlike a look-up in a table, that vectorizes.
INGOT_VECTORIZED void add_up_gaps(std::span<const int8_t> gaps, std::span<int8_t> codes) {
  using Block = int8_t __attribute__((vector_size(kBlockColumns), aligned(1), may_alias));
  for (size_t first = 0; first < codes.size(); first += kBlockColumns) {
    Block& block = *reinterpret_cast<Block*>(&codes[first]);
    Block levels = {};
    Block left = block;
    for (const int8_t gap : gaps) {
      levels += (left >= 0) & gap;
      left -= 1;
    }
    block = levels;
  }
}

INGOT_VECTORIZED void widen(const int8_t* __restrict levels, int64_t count, int32_t zero_point,
                            float* __restrict steps) {
  for (int64_t i = 0; i < count; ++i) steps[i] = static_cast<float>(levels[i] - zero_point);
}

// Every group is whole runs of this many, with what follows the row's end.
constexpr int64_t kRun = kBlockColumns / 2;

INGOT_VECTORIZED void apply_grids(const Grid* __restrict grids, int64_t length, int64_t columns,
                                  float* __restrict values) {
  for (int64_t first = 0; first < columns; first += length, ++grids) {
    for (int64_t at = first; at < std::min(first + length, columns); at += kRun) {
      for (int64_t i = 0; i < kRun; ++i)
        values[at + i] = values[at + i] * grids->scale + grids->offset;
    }
  }
}

}  // namespace

RowReader::RowReader(const PackedMatrix& matrix)
    : matrix_(matrix),
      codes_(round_up(matrix.columns(), kBlockColumns)),
      grids_(matrix.spec().groups(matrix.columns())) {
  const NumberFormat format = matrix.spec().format;
  if (is_integer(format) || facts_of(format).integer_factor != 1) return;
  for (int code = 0, below = 0; code < 1 << bits_of(format); ++code) {
    const auto level = static_cast<int>(value_of(format, static_cast<int8_t>(code)));
    gaps_.push_back(static_cast<int8_t>(level - std::exchange(below, level)));
  }
}

void RowReader::read_steps(int64_t row, float* steps) {
  const QuantSpec& spec = matrix_.spec();
  const int64_t columns = matrix_.columns();
  matrix_.read_row(row, codes_.data(), grids_.data());
  if (!gaps_.empty()) add_up_gaps(gaps_, codes_);
  if (!gaps_.empty() || is_integer(spec.format)) {
    widen(codes_.data(), columns, spec.weight_zero_point(), steps);
  } else {
    decode(spec, {1}, codes_.data(), columns, steps);
  }
}

void RowReader::read_values(int64_t row, float* values) {
  if (matrix_.spec().then_e4m3) return matrix_.dequantize(row, 1, values);
  read_steps(row, values);
  std::fill(values + matrix_.columns(), values + codes_.size(), 0.0f);
  apply_grids(grids_.data(), matrix_.spec().group_length(matrix_.columns()), matrix_.columns(),
              values);
}

}  // namespace ingot
