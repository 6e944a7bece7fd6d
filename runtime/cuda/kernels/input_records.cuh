#pragma once

// How a block writes one token's inputs to a product, in an InputLayout.

#include "runtime/cuda/kernels/row_walk.cuh"
#include "runtime/cuda/kernels/rows.h"

namespace ingot::cuda {

// One token's place in the records.
class TokenSlots {
 public:
  __device__ TokenSlots(const InputLayout& layout, uint8_t* records, int token, float* term)
      : layout_(layout), term_(term) {
    const int token_bytes = InputLayout::token_bytes(layout.integers);
    const int unit_tokens = layout.unit_records * layout.record_tokens;
    unit_bytes_ =
        layout.unit_records * InputLayout::record_bytes(layout.integers, layout.record_tokens);
    start_ = records + token / layout.group_tokens() * layout.group_bytes() +
             token % layout.group_tokens() / unit_tokens * 4 * unit_bytes_;
    const int index = token % layout.record_tokens;
    const int record = token % unit_tokens / layout.record_tokens;
    values_at_ = index * layout.unit_records * token_bytes + record * kOctet;
    number_at_ = unit_tokens * token_bytes +
                 4 * ((index / 2 * layout.unit_records + record) * 2 + index % 2);
  }

  __device__ const InputLayout& layout() const { return layout_; }
  __device__ uint8_t* values(int block) const { return unit(block) + values_at_; }
  __device__ float& number(int block) const { return writable_at<float>(unit(block) + number_at_); }
  __device__ float& term() const { return *term_; }

 private:
  __device__ uint8_t* unit(int block) const {
    return start_ + block / 4 * layout_.quad_bytes() + block % 4 * unit_bytes_;
  }

  const InputLayout& layout_;
  float* term_;
  int unit_bytes_;
  uint8_t* start_;
  int values_at_;
  int number_at_;
};

__device__ inline bool is_in_a_block(int first, int columns) {
  return first / kBlockColumns * kBlockColumns < columns;
}

// Writes the octet of a row of `columns` that starts at `first`. See GroupRanges::around().
__device__ inline void write_codes(const QuantSpec& spec, const GroupRanges& ranges, int columns,
                                   int first, const Octet& x, const TokenSlots& slots) {
  const int t = lane_index() % 4;
  const bool swaps = slots.layout().order == InputLayout::Order::kForBytes && t % 2 == 1;
  const Codes codes(spec, ranges.around(x, first), x, columns - first);
  if (!is_in_a_block(first, columns)) return;
  const int block = first / kBlockColumns;
  const uint32_t low = codes.word(0);
  const uint32_t high = codes.word(4);
  writable_at<uint2>(slots.values(block) + kOctet * slots.layout().unit_records * t) = {
      swaps ? high : low, swaps ? low : high};
  if (t == 0) slots.number(block) = codes.grid.scale;
  if (first == 0) slots.term() = static_cast<float>(-codes.grid.zero_point) * codes.grid.scale;
}

// The block writes part `part` of the row's `parts`.
// The token is scaled by a power of two that puts its largest magnitude near 2^9, well inside f16.
template <class Rounding>
__device__ inline void write_halves(const RowReader& row, const QuantSpec& grid,
                                    const TokenSlots& slots, int part, int parts) {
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
  for_values<Rounding>(row, grid, part, parts, [&](int first, const Octet& x) {
    float sum = 0;
    const auto pair = [&](int low, int high) {
      const uint32_t halves = f16_pair(x[low] * inverse, x[high] * inverse);
      const float2 rounded = floats_of_f16_pair(halves);
      sum += rounded.x + rounded.y;
      return halves;
    };
    const bool in_order = slots.layout().order == InputLayout::Order::kForE4m3;
    uint4 pairs = in_order ? uint4{pair(0, 1), pair(2, 3), pair(4, 5), pair(6, 7)}
                           : uint4{pair(0, 2), pair(4, 6), pair(1, 3), pair(5, 7)};
    if (slots.layout().order == InputLayout::Order::kForBytes && t % 2 == 1)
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
    if (first == 0) slots.term() = std::bit_cast<float>(exponent << 23);
  });
}

}  // namespace ingot::cuda
