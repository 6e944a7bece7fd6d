#pragma once

// How a block reads one row and rounds it to a grid.

#include <type_traits>

#include "core/quant/grid_rules.h"
#include "core/quant/grids.h"
#include "runtime/cuda/kernels/common.cuh"
#include "runtime/cuda/kernels/grid_classes.cuh"
#include "runtime/cuda/kernels/rows.h"

namespace ingot::cuda {

// The columns that a warp takes at once.
inline constexpr int kChunk = kWarpSize * kOctet;

// What a norm subtracts from a row, and then multiplies it by.
struct NormStatistics {
  float mean = 0;
  float inverse = 1;
};

// Every thread of the block calls it. A block of any size adds in the order of one that has
// row_threads().
__device__ inline NormStatistics norm_statistics(const float* row, int columns, bool centres,
                                                 float epsilon) {
  __shared__ float of_warps[2][kMostRowThreads / kWarpSize];
  const int warps = std::min(kMostRowThreads / kWarpSize, (columns + kChunk - 1) / kChunk);
  const auto mean_of = [&](float* parts, const auto& term) {
    INGOT_UNROLL(1)
    for (int warp = warp_index(); warp < warps; warp += warp_count()) {
      float sum = 0;
      INGOT_UNROLL(1)
      for (int first = warp * kChunk + lane_index() * kOctet; first < columns;
           first += warps * kChunk) {
        const Octet x = Octet::load(row, first, columns);
#pragma unroll
        for (int i = 0; i < kOctet; ++i) sum += first + i < columns ? term(x[i]) : 0;
      }
      sum = reduce_lanes(sum, Sum());
      if (lane_index() == 0) parts[warp] = sum;
    }
    __syncthreads();
    return reduce_lanes(lane_index() < warps ? parts[lane_index()] : 0, Sum()) /
           static_cast<float>(columns);
  };
  const float mean = centres ? mean_of(of_warps[0], [](float x) { return x; }) : 0;
  const float variance = mean_of(of_warps[1], [=](float x) { return (x - mean) * (x - mean); });
  return {mean, 1 / sqrtf(variance + epsilon)};
}

class RowReader {
 public:
  // An octet as it is stored, and the gains or the factors that go with it.
  struct Fetched {
    Octet values;
    Octet factors;
  };

  // Every thread of the block makes one, before anything else: it waits for earlier kernels. If it
  // is given a place for the thread's first octet, that is in flight while a norm's sums are taken.
  __device__ RowReader(const RowSource& source, int64_t row, Fetched* first = nullptr)
      : source_(source), start_(row * source.columns) {
    let_next_kernel_start();
    if (normalizes() && thread_index() * kLineFloats < columns())
      prefetch(source.gain + thread_index() * kLineFloats);
    wait_for_earlier_kernels();
    if (first != nullptr) *first = fetch(thread_index() * kOctet);
    if (normalizes()) {
      norm_ = norm_statistics(source.values + start_, columns(),
                              source.step == RowSource::Step::kLayerNorm, source.epsilon);
    }
  }

  __device__ int columns() const { return source_.columns; }

  __device__ Fetched fetch(int first) const {
    const float* factors = normalizes()                ? source_.gain
                           : source_.factor != nullptr ? source_.factor + start_
                                                       : nullptr;
    return {Octet::load(source_.values + start_, first, columns()),
            factors != nullptr ? Octet::load(factors, first, columns()) : Octet()};
  }

  // Zeros past the row's end.
  __device__ Octet read(int first) const { return read(first, fetch(first)); }
  __device__ Octet read(int first, const Fetched& fetched) const {
    const auto load = [&](const float* row) { return Octet::load(row, first, columns()); };
    Octet x = fetched.values;
    const auto multiply = [&](const Octet& by) {
#pragma unroll
      for (int i = 0; i < kOctet; ++i) x[i] *= by[i];
    };
    if (normalizes()) {
#pragma unroll
      for (int i = 0; i < kOctet; ++i) x[i] = (x[i] - norm_.mean) * norm_.inverse;
      multiply(fetched.factors);
      if (source_.bias != nullptr) {
        const Octet bias = load(source_.bias);
#pragma unroll
        for (int i = 0; i < kOctet; ++i) x[i] += bias[i];
      }
    } else if (source_.step == RowSource::Step::kActivation) {
#pragma unroll
      for (int i = 0; i < kOctet; ++i) x[i] *= sigmoid(source_.sigmoid, x[i]);
      if (source_.factor != nullptr) multiply(fetched.factors);
    }
    if (source_.column_scales != nullptr) multiply(load(source_.column_scales));
    return x;
  }

  // Calls visit(first column, values) for the whole row, from what the constructor fetched. A block
  // that works alone has no other to hide its loads behind, so each starts a turn early.
  template <class Visit>
  __device__ void read_ahead(Fetched next, const Visit& visit) const {
    for_octets(0, 1, [&](int first) {
      const Octet x = read(first, next);
      if (const int ahead = first + warp_count() * kChunk; ahead / kChunk * kChunk < columns())
        next = fetch(ahead);
      visit(first, x);
    });
  }

  // Calls visit(first column) for this thread's share of part `part` of `parts`. All lanes of a
  // warp make the same number of calls, so some may lie past the end.
  template <class Visit>
  __device__ void for_octets(int part, int parts, const Visit& visit) const {
    for (int chunk = part * warp_count() + warp_index(); chunk * kChunk < columns();
         chunk += parts * warp_count()) {
      visit(chunk * kChunk + lane_index() * kOctet);
    }
  }

 private:
  static constexpr int kLineFloats = 16;  // What one prefetch brings.

  __device__ bool normalizes() const {
    return source_.step == RowSource::Step::kRmsNorm || source_.step == RowSource::Step::kLayerNorm;
  }

  const RowSource& source_;
  int64_t start_;
  NormStatistics norm_;
};

// Finds the Range of each group in a row, as range_of() would.
class GroupRanges {
 public:
  // Every thread of the block makes one. Groups that are wider than a chunk take a pass of their
  // own.
  __device__ GroupRanges(const RowReader& row, const QuantSpec& spec)
      : spec_(spec),
        columns_(row.columns()),
        needs_ends_(spec.has_offset() || spec.has_zero_point()) {
    if (spec.group_rows == kAllRows || !is_wide()) return;
    row.for_octets(0, 1, [&](int first) {
      const Range range = across_lanes(of_octet(row.read(first), first), kWarpSize);
      if (lane_index() == 0) of_chunks()[first / kChunk] = range;
    });
    __syncthreads();
  }

  // Every lane of a warp calls it, with its own part of one chunk.
  __device__ Range around(const Octet& x, int first) const {
    if (spec_.group_rows == kAllRows) return {};
    Range range = empty();
    if (is_wide()) {
      const int chunks = (columns_ + kChunk - 1) / kChunk;
      const int length = spec_.group_size == kPerRow ? chunks : spec_.group_size / kChunk;
      const int begin = spec_.group_size == kPerRow ? 0 : first / kChunk & -length;
      const int end = std::min(begin + length, chunks);
      for (int next = begin; next < end; next += kWarpSize) {
        const int own = next + lane_index();
        const Range part = across_lanes(own < end ? of_chunks()[own] : empty(), kWarpSize);
        range = next == begin ? part : merged(range, part);  // Which keeps the sign of a zero.
      }
    } else {
      range = across_lanes(of_octet(x, first), spec_.group_size / kOctet);
    }
    if (!std::isfinite(range.extreme)) return {0, std::abs(range.extreme), range.extreme};
    if (spec_.has_offset()) return range;
    return {fminf(range.lowest, 0), fmaxf(range.highest, 0), range.extreme};
  }

 private:
  static constexpr int kMostChunks = 256;

  __device__ static Range* of_chunks() {
    __shared__ Range ranges[kMostChunks];
    return ranges;
  }
  __device__ static Range empty() { return {INFINITY, -INFINITY, 0}; }
  __device__ bool is_wide() const {
    return spec_.group_size == kPerRow || spec_.group_size > kChunk;
  }

  // The earlier of two equal magnitudes wins, and NaN beats all.
  __device__ static float larger(float earlier, float later) {
    return std::bit_cast<uint32_t>(later) << 1 > std::bit_cast<uint32_t>(earlier) << 1 ? later
                                                                                       : earlier;
  }

  __device__ static Range merged(const Range& earlier, const Range& later) {
    return {fminf(earlier.lowest, later.lowest), fmaxf(earlier.highest, later.highest),
            larger(earlier.extreme, later.extreme)};
  }

  __device__ Range of_octet(const Octet& x, int first) const {
    Range range = {INFINITY, -INFINITY, x[0]};
#pragma unroll
    for (int i = 1; i < kOctet; ++i) range.extreme = larger(range.extreme, x[i]);
    if (!needs_ends_) return range;
#pragma unroll
    for (int i = 0; i < kOctet; ++i) {
      const float value = x[i] + 0.0f;  // A zero becomes positive, as on the host.
      if (first + i < columns_) range = merged(range, {value, value, 0});
    }
    return range;
  }

  __device__ Range across_lanes(Range range, int lanes) const {
    for (int step = 1; step < lanes; step *= 2) {
      const float other = __shfl_xor_sync(kAllLanes, range.extreme, step);
      range.extreme =
          (lane_index() & step) != 0 ? larger(other, range.extreme) : larger(range.extreme, other);
      if (!needs_ends_) continue;
      range.lowest = fminf(range.lowest, __shfl_xor_sync(kAllLanes, range.lowest, step));
      range.highest = fmaxf(range.highest, __shfl_xor_sync(kAllLanes, range.highest, step));
    }
    return range;
  }

  const QuantSpec& spec_;
  int columns_;
  bool needs_ends_;
};

// An octet's codes. Those past the row's end are 0.
struct Codes {
  int8_t values[kOctet];
  Grid grid;

  __device__ Codes(const QuantSpec& spec, const Range& range, const Octet& x, int left_in_row)
      : grid(grid_rules::quantize(spec, range, x.values, kOctet, values)) {
    clear_from(left_in_row);
  }
  __device__ Codes(const QuantSpec& spec, const Grid& given, const Octet& x, int left_in_row)
      : grid(given) {
    grid_rules::encode(spec, grid, grid_rules::origin_of(spec, grid), x.values, kOctet, values);
    clear_from(left_in_row);
  }

  __device__ void clear_from(int left_in_row) {
    if (left_in_row >= kOctet) return;
#pragma unroll
    for (int i = 0; i < kOctet; ++i) values[i] = i < left_in_row ? values[i] : int8_t{0};
  }

  // Four codes, from `first`.
  __device__ uint32_t word(int first) const {
    const auto pair = [&](int i) { return __byte_perm(values[i], values[i + 1], 0x40); };
    return __byte_perm(pair(first), pair(first + 2), 0x5410);
  }

  __device__ Octet decoded(const QuantSpec& spec, int left_in_row) const {
    Octet x;
    grid_rules::decode(spec, grid, values, kOctet, x.values);
#pragma unroll
    for (int i = 0; i < kOctet; ++i) x[i] = i < left_in_row ? x[i] : 0;
    return x;
  }
};

struct NoGrid {};

// Calls emit(first column, values) for part `part` of the row's `parts`.
template <class Rounding, class Emit>
__device__ inline void for_values(const RowReader& row, const QuantSpec& grid, int part, int parts,
                                  const Emit& emit) {
  if constexpr (std::is_same_v<Rounding, NoGrid>) {
    row.for_octets(part, parts, [&](int first) { emit(first, row.read(first)); });
  } else {
    const QuantSpec& spec = Rounding::of(grid);
    const GroupRanges ranges(row, spec);
    row.for_octets(part, parts, [&](int first) {
      const Octet x = row.read(first);
      const int left = row.columns() - first;
      emit(first, Codes(spec, ranges.around(x, first), x, left).decoded(spec, left));
    });
  }
}

}  // namespace ingot::cuda
