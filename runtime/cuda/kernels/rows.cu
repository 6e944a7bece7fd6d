// Norms, activations and the rounding of activations.

#include "runtime/cuda/kernels/row_walk.cuh"
#include "runtime/cuda/kernels/rows.h"

namespace ingot::cuda {
namespace {

struct NoGrid {};

// Calls emit(first column, values) for this block's share of the row.
template <class Rounding, class Emit>
__device__ inline void for_values(const RowReader& row, const QuantSpec& grid, const Emit& emit) {
  if constexpr (std::is_same_v<Rounding, NoGrid>) {
    row.for_octets(blockIdx.y, gridDim.y, [&](int first) { emit(first, row.read(first)); });
  } else {
    const QuantSpec& spec = Rounding::of(grid);
    const GroupRanges ranges(row, spec);
    row.for_octets(blockIdx.y, gridDim.y, [&](int first) {
      const Octet x = row.read(first);
      const int left = row.columns() - first;
      emit(first, Codes(spec, ranges.around(x, first), x, left).decoded(spec, left));
    });
  }
}

template <class Rounding>
__global__ __launch_bounds__(kMostRowThreads) void write_rows(INGOT_ARGUMENTS(WriteRows) a) {
  const RowReader row(a.source, blockIdx.x);
  const int64_t start = int64_t{blockIdx.x} * row.columns();
  for_values<Rounding>(row, a.grid, [&](int first, const Octet& x) {
    x.store(a.output_type, a.output, start + first, start + row.columns());
  });
}

// One token's place in the records of an InputLayout.
class TokenSlots {
 public:
  __device__ TokenSlots(const PrepareInputs& a, int token)
      : layout_(a.layout),
        record_bytes_(InputLayout::record_bytes(layout_.integers, layout_.record_tokens)),
        index_(token % layout_.record_tokens),
        start_(a.records + token / layout_.group_tokens() * layout_.group_bytes() +
               token % layout_.group_tokens() / layout_.record_tokens * 4 * record_bytes_) {}

  __device__ uint8_t* values(int block) const { return record(block) + index_ * token_bytes(); }
  __device__ float& number(int block) const {
    return writable_at<float>(record(block) + layout_.record_tokens * token_bytes() + 4 * index_);
  }

 private:
  __device__ int token_bytes() const { return InputLayout::token_bytes(layout_.integers); }
  __device__ uint8_t* record(int block) const {
    return start_ + block / 4 * layout_.quad_bytes() + block % 4 * record_bytes_;
  }

  const InputLayout& layout_;
  int record_bytes_;
  int index_;
  uint8_t* start_;
};

__device__ inline bool is_in_a_block(int first, int columns) {
  return first / kBlockColumns * kBlockColumns < columns;
}

template <class Rounding>
__global__ __launch_bounds__(kMostRowThreads) void prepare_codes(INGOT_ARGUMENTS(PrepareInputs) a) {
  const TokenSlots slots(a, blockIdx.x);
  const RowReader row(a.source, blockIdx.x);
  const QuantSpec& spec = Rounding::of(a.grid);
  const GroupRanges ranges(row, spec);
  const int t = lane_index() % 4;
  const bool swaps = a.layout.order == InputLayout::Order::kForBytes && t % 2 == 1;
  row.for_octets(blockIdx.y, gridDim.y, [&](int first) {
    const Octet x = row.read(first);
    const Codes codes(spec, ranges.around(x, first), x, row.columns() - first);
    if (!is_in_a_block(first, row.columns())) return;
    const int block = first / kBlockColumns;
    const uint32_t low = codes.word(0);
    const uint32_t high = codes.word(4);
    writable_at<uint2>(slots.values(block) + 8 * t) = {swaps ? high : low, swaps ? low : high};
    if (t == 0) slots.number(block) = codes.grid.scale;
    if (first == 0)
      a.token_terms[blockIdx.x] = static_cast<float>(-codes.grid.zero_point) * codes.grid.scale;
  });
}

// Each token is scaled by a power of two that puts its largest magnitude near 2^9, well inside f16.
template <class Rounding>
__global__ __launch_bounds__(kMostRowThreads) void prepare_halves(INGOT_ARGUMENTS(PrepareInputs)
                                                                      a) {
  const TokenSlots slots(a, blockIdx.x);
  const RowReader row(a.source, blockIdx.x);
  float largest = 0;
  row.for_octets(0, 1, [&](int first) {
    const Octet x = row.read(first);
#pragma unroll
    for (int i = 0; i < kOctet; ++i) largest = fmaxf(largest, std::abs(x[i]));
  });
  const int exponent =
      std::clamp((std::bit_cast<int>(reduce_block(largest, Largest())) >> 23) - 9, 10, 244);
  const float inverse = std::bit_cast<float>((254 - exponent) << 23);
  const int t = lane_index() % 4;
  for_values<Rounding>(row, a.grid, [&](int first, const Octet& x) {
    float sum = 0;
    const auto pair = [&](int low, int high) {
      const uint32_t halves = f16_pair(x[low] * inverse, x[high] * inverse);
      const float2 rounded = floats_of_f16_pair(halves);
      sum += rounded.x + rounded.y;
      return halves;
    };
    const bool in_order = a.layout.order == InputLayout::Order::kForE4m3;
    uint4 pairs = in_order ? uint4{pair(0, 1), pair(2, 3), pair(4, 5), pair(6, 7)}
                           : uint4{pair(0, 2), pair(4, 6), pair(1, 3), pair(5, 7)};
    if (a.layout.order == InputLayout::Order::kForBytes && t % 2 == 1)
      pairs = {pairs.y, pairs.x, pairs.w, pairs.z};
    sum = reduce_lanes(sum, Sum(), 4);
    if (!is_in_a_block(first, row.columns())) return;
    const int block = first / kBlockColumns;
    auto* words = reinterpret_cast<uint32_t*>(slots.values(block));
    if (in_order) {
      words[t] = pairs.x, words[4 + t] = pairs.y, words[8 + t] = pairs.z, words[12 + t] = pairs.w;
    } else {
      writable_at<uint4>(words + 4 * t) = pairs;
    }
    if (t == 0) slots.number(block) = sum;
    if (first == 0) a.token_terms[blockIdx.x] = std::bit_cast<float>(exponent << 23);
  });
}

template <class Choose>
auto for_activation_grid(const QuantSpec& grid, const Choose& choose) {
  return for_grid<KnownGrid<grids::kBlockInt8>, KnownGrid<grids::kAsymmetricInt8>,
                  KnownGrid<grids::kTorchaoInt8>>(grid, choose);
}

}  // namespace

Kernel<WriteRows> write_rows_kernel(const std::optional<QuantSpec>& grid) {
  if (!grid) return kernel_of<WriteRows>(write_rows<NoGrid>);
  return for_activation_grid(
      *grid, []<class Rounding>(Rounding) { return kernel_of<WriteRows>(write_rows<Rounding>); });
}

Kernel<PrepareInputs> prepare_inputs_kernel(bool integers, const std::optional<QuantSpec>& grid) {
  if (!integers)
    return kernel_of<PrepareInputs>(grid ? prepare_halves<Version1Grid> : prepare_halves<NoGrid>);
  return for_activation_grid(*grid, []<class Rounding>(Rounding) {
    return kernel_of<PrepareInputs>(prepare_codes<Rounding>);
  });
}

}  // namespace ingot::cuda
