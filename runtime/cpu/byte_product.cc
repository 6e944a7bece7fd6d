#include "runtime/cpu/byte_product.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <optional>
#include <vector>

#include "core/arithmetic.h"
#include "core/autograd/row_reader.h"
#include "runtime/cpu/scratch.h"

namespace ingot::cpu {
namespace {

// Rounding 64 values adds at most 4 to their norm, which must stay within 181.
constexpr float kLargestNorm = 176.9f;
// Two products of a code and a biased code must not saturate their 16-bit sum.
constexpr float kLargestLeftCode = 127;
constexpr float kLargestRightCode = kRightBias - 1;
// Smaller values count as this in a norm, since their squares would be subnormal, which is slow.
constexpr float kLeastMagnitude = 1e-15f;
// An operand is packed for this much of the sum at a time, and for this many of the left's lines.
// That bounds the memory, and keeps the panels in the caches.
constexpr int64_t kDepthAtOnce = int64_t{16} * kPanelDepth;
constexpr int64_t kLinesAtOnce = int64_t{64} * kPanelLines;
constexpr int64_t kColumnsInATask = int64_t{8} * kPanelLines;

// Written so that it keeps a NaN.
inline float floored_magnitude(float value) {
  return std::abs(value) < kLeastMagnitude ? kLeastMagnitude : std::abs(value);
}

inline float scale_for(float first_squares, float second_squares, float largest, float code) {
  const float scale =
      std::max(std::sqrt(std::max(first_squares, second_squares)) / kLargestNorm, largest / code);
  return scale + (first_squares + second_squares) * 0;  // Not finite if a value is not.
}

// The sum has no fraction bits, so the addition rounds, and leaves the code in the low bits.
inline int32_t code_of(float steps) {
  constexpr float kShifter = 0x1.8p23f;
  return static_cast<int32_t>(std::bit_cast<uint32_t>(steps + kShifter) -
                              std::bit_cast<uint32_t>(kShifter));
}

inline void set_offsets(uint32_t first_sum, uint32_t second_sum, int line, BytePanel& panel) {
  constexpr auto kFactor = static_cast<uint32_t>(-kRightBias);
  panel.offsets[line] = static_cast<int32_t>(kFactor * (first_sum + second_sum));
  panel.half_offsets[line] =
      static_cast<int32_t>((kFactor * first_sum & 0xFFFF) | kFactor * second_sum << 16);
}

// Its lines are the columns of `values`, which is [kPanelDepth, kPanelLines] with this stride.
INGOT_VECTORIZED void pack_columns(const float* __restrict values, int64_t stride, bool is_left,
                                   BytePanel& __restrict panel) {
  using Lines = std::array<float, kPanelLines>;
  std::array<Lines, 2> squares = {};
  Lines largest = {};
  for (int64_t step = 0; step < kPanelSteps; ++step) {
    for (int line = 0; line < kPanelLines; ++line) {
      std::array<float, 4> four;
      for (int i = 0; i < 4; ++i)
        four[i] = floored_magnitude(values[(4 * step + i) * stride + line]);
      squares[0][line] += four[0] * four[0] + four[1] * four[1];
      squares[1][line] += four[2] * four[2] + four[3] * four[3];
      largest[line] =
          std::max(largest[line], std::max(std::max(four[0], four[1]), std::max(four[2], four[3])));
    }
  }
  Lines inverses;
  for (int line = 0; line < kPanelLines; ++line) {
    panel.scales[line] = scale_for(squares[0][line], squares[1][line], largest[line],
                                   is_left ? kLargestLeftCode : kLargestRightCode);
    inverses[line] = 1 / panel.scales[line];
  }
  const uint32_t bias = is_left ? 0 : kRightBias;
  std::array<std::array<uint32_t, kPanelLines>, 2> sums = {};
  for (int64_t step = 0; step < kPanelSteps; ++step) {
    for (int line = 0; line < kPanelLines; ++line) {
      uint32_t word = 0;
      for (int i = 0; i < 4; ++i) {
        const uint32_t code =
            code_of(values[(4 * step + i) * stride + line] * inverses[line]) + bias;
        sums[i / 2][line] += code;
        word |= (code & 0xFF) << 8 * i;
      }
      panel.words[step][line] = static_cast<int32_t>(word);
    }
  }
  for (int line = 0; line < kPanelLines; ++line)
    set_offsets(sums[0][line], sums[1][line], line, panel);
}

// One line of a left operand, from kPanelDepth values.
INGOT_VECTORIZED void pack_row(const float* __restrict values, int line,
                               BytePanel& __restrict panel) {
  constexpr int kLanes = 8;
  std::array<float, kLanes> squares = {};
  std::array<float, kLanes> largest = {};
  for (int first = 0; first < kPanelDepth; first += kLanes) {
#pragma GCC unroll 1
    for (int i = 0; i < kLanes; ++i) {
      const float magnitude = floored_magnitude(values[first + i]);
      squares[i] += magnitude * magnitude;
      largest[i] = std::max(largest[i], magnitude);
    }
  }
  const auto half = [](const auto& lanes, int i) {
    return lanes[i] + lanes[i + 1] + lanes[i + 4] + lanes[i + 5];
  };
  panel.scales[line] =
      scale_for(half(squares, 0), half(squares, 2), std::ranges::max(largest), kLargestLeftCode);
  const float inverse = 1 / panel.scales[line];
  std::array<int32_t, kPanelDepth> codes;
  std::array<int8_t, kPanelDepth> bytes;
  for (int i = 0; i < kPanelDepth; ++i)
    bytes[i] = static_cast<int8_t>(codes[i] = code_of(values[i] * inverse));
  std::array<uint32_t, kLanes> sums = {};
  for (int first = 0; first < kPanelDepth; first += kLanes) {
#pragma GCC unroll 1
    for (int i = 0; i < kLanes; ++i) sums[i] += codes[first + i];
  }
  set_offsets(half(sums, 0), half(sums, 2), line, panel);
  for (int64_t step = 0; step < kPanelSteps; ++step)
    std::memcpy(&panel.words[step][line], &bytes[4 * step], 4);
}

struct Range {
  int64_t first;
  int64_t count;

  int64_t end() const { return first + count; }
  // The index-th run of this length in it, of which the last may be short.
  Range part(int64_t index, int64_t length) const {
    return {first + index * length, std::min(length, count - index * length)};
  }
};

// Some lines of an operand, over some of its depth: [panels across the lines, panels deep].
struct Panels {
  Panels(std::vector<BytePanel>& memory, Range lines, Range depth)
      : lines(lines),
        depth(depth),
        across(ceil_div(lines.count, kPanelLines)),
        deep(ceil_div(depth.count, kPanelDepth)),
        data(at_least(memory, across * deep + 1)) {}  // A kernel fetches one ahead.

  BytePanel& at(int64_t line, int64_t level) const {
    return data[(line - lines.first) / kPanelLines * deep + level];
  }

  Range lines;
  Range depth;
  int64_t across;
  int64_t deep;
  BytePanel* data;
};

// The lines are columns of the matrix. A packed one can only be read in whole rows.
void fill_from_columns(ThreadPool& threads, const Weight& matrix, bool is_left,
                       const Panels& panels) {
  const Tensor* dense = matrix.dense();
  const int64_t span = dense != nullptr ? kColumnsInATask : panels.lines.count;
  const int64_t spans = ceil_div(panels.lines.count, span);
  threads.for_each(panels.deep * spans, [&](int64_t task) {
    const Range rows = panels.depth.part(task / spans, kPanelDepth);
    const Range columns = panels.lines.part(task % spans, span);
    // The extra cache line keeps the rows of a panel in different sets of the cache.
    const int64_t width = round_up(columns.count, kPanelLines);
    const int64_t stride = width + 16;
    float* values = at_least(per_thread<std::vector<float>>([] {}), kPanelDepth * stride);
    std::optional<RowReader> reader;
    if (dense == nullptr) reader.emplace(*matrix.packed());
    for (int64_t i = 0; i < kPanelDepth; ++i) {
      float* row = values + i * stride;
      std::fill(row + (i < rows.count ? columns.count : 0), row + width, 0.0f);
      if (i >= rows.count) continue;
      if (dense == nullptr) {
        reader.value().read_values(rows.first + i, row);
        continue;
      }
      const int64_t at = (rows.first + i) * dense->columns() + columns.first;
      convert_floats(dense->dtype(), dense->bytes().data() + at * size_of(dense->dtype()),
                     DType::kF32, row, columns.count);
    }
    for (int64_t at = 0; at < width; at += kPanelLines)
      pack_columns(values + at, stride, is_left, panels.at(columns.first + at, task / spans));
  });
}

void fill_from_rows(ThreadPool& threads, const Tensor& matrix, const Panels& panels) {
  threads.for_each(panels.across, [&](int64_t task) {
    const Range rows = panels.lines.part(task, kPanelLines);
    for (int line = 0; line < kPanelLines; ++line) {
      // Lines past the end repeat the last, and their results are dropped.
      const float* row = matrix.row(std::min(rows.first + line, rows.end() - 1));
      for (int64_t level = 0; level < panels.deep; ++level) {
        const Range columns = panels.depth.part(level, kPanelDepth);
        if (columns.count == kPanelDepth) {
          pack_row(row + columns.first, line, panels.at(rows.first, level));
          continue;
        }
        std::array<float, kPanelDepth> padded = {};
        std::copy_n(row + columns.first, columns.count, padded.begin());
        pack_row(padded.data(), line, panels.at(rows.first, level));
      }
    }
  });
}

void multiply(ByteKernel kernel, ThreadPool& threads, const Panels& left, const Panels& right,
              Tensor& output, ByteResult wanted) {
  const bool adds = left.depth.first > 0 || wanted != ByteResult::kStored;
  const int64_t spans = ceil_div(right.lines.count, kColumnsInATask);
  threads.for_each(left.across * spans, [&](int64_t task) {
    const Range rows = left.lines.part(task % left.across, kPanelLines);
    const Range span = right.lines.part(task / left.across, kColumnsInATask);
    for (int64_t i = 0; i * kPanelLines < span.count; ++i) {
      const Range columns = span.part(i, kPanelLines);
      if (wanted == ByteResult::kAddedToLower && columns.first >= rows.end()) return;
      const auto each_row = [&](const auto& body) {
        for (int64_t row = 0; row < rows.count; ++row)
          body(output.row(rows.first + row) + columns.first, row * kPanelLines);
      };
      const auto copy = [&](const float* from, float* to) {
        if (columns.count == kPanelLines) {
          std::memcpy(to, from, kPanelLines * sizeof(float));
        } else {
          std::copy_n(from, columns.count, to);
        }
      };
      alignas(64) std::array<float, size_t{kPanelLines} * kPanelLines> totals = {};
      each_row([&](const float* result, int64_t at) {
        if (adds) return copy(result, &totals[at]);
        __builtin_prefetch(result, 1, 2);
        __builtin_prefetch(result + kPanelLines / 2, 1, 2);
      });
      kernel(&left.at(rows.first, 0), &right.at(columns.first, 0), left.deep, totals.data());
      each_row([&](float* result, int64_t at) { copy(&totals[at], result); });
    }
  });
}

void multiply_bytes_portable(const BytePanel* left, const BytePanel* right, int64_t panels,
                             float* totals) {
  using Line = std::array<int16_t, kPanelDepth>;
  const auto line_of = [](const BytePanel& panel, int line) {
    Line codes;
    for (int i = 0; i < kPanelDepth; ++i)
      codes[i] = static_cast<int8_t>(panel.words[i / 4][line] >> i % 4 * 8);  // NOLINT
    return codes;
  };
  for (; panels > 0; --panels, ++left, ++right) {
    std::array<Line, kPanelLines> columns;
    for (int line = 0; line < kPanelLines; ++line) columns[line] = line_of(*right, line);
    for (int row = 0; row < kPanelLines; ++row) {
      const Line codes = line_of(*left, row);
      for (int column = 0; column < kPanelLines; ++column) {
        auto sum = static_cast<uint32_t>(left->offsets[row]);
        for (int i = 0; i < kPanelDepth; ++i) sum += codes[i] * columns[column][i];
        float& total = totals[row * kPanelLines + column];
        total = std::fma(static_cast<float>(static_cast<int32_t>(sum)),
                         right->scales[column] * left->scales[row], total);
      }
    }
  }
}

}  // namespace

ByteKernel byte_kernel([[maybe_unused]] Isa isa) {
#ifdef __x86_64__
  if (isa == Isa::kAvx2) return multiply_bytes_avx2;
  if (isa == Isa::kAvxVnni) return multiply_bytes_avx_vnni;
  if (isa == Isa::kAvx512) return multiply_bytes_avx512;
  if (isa >= Isa::kAvx512Vnni) return multiply_bytes_avx512_vnni;
#endif
  return multiply_bytes_portable;
}

void byte_product(ByteKernel kernel, ThreadPool& threads, MatmulOperand left, const Weight& right,
                  Tensor& output, ByteResult result) {
  auto& left_memory = per_thread<std::vector<BytePanel>>([] {});
  auto& right_memory = per_thread<std::vector<BytePanel>>([] {});
  const Range all_depth = {0, left.columns()};
  const Range all_rows = {0, left.rows()};
  for (int64_t level = 0; level * kDepthAtOnce < all_depth.count; ++level) {
    const Range depth = all_depth.part(level, kDepthAtOnce);
    const Panels columns(right_memory, {0, right.columns()}, depth);
    fill_from_columns(threads, right, false, columns);
    for (int64_t band = 0; band * kLinesAtOnce < all_rows.count; ++band) {
      const Panels rows(left_memory, all_rows.part(band, kLinesAtOnce), depth);
      if (left.transposed) {
        fill_from_columns(threads, left.matrix, true, rows);
      } else {
        fill_from_rows(threads, left.matrix, rows);
      }
      multiply(kernel, threads, rows, columns, output, result);
    }
  }
}

}  // namespace ingot::cpu
