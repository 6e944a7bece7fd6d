// Built once for each x86 instruction set, as INGOT_BYTE_KERNEL.

#include "runtime/cpu/byte_product_kernel.h"
#include "runtime/cpu/x86_vectors.h"

namespace ingot::cpu {
namespace {

// Enough sums to hide a product's latency, with registers left for the operands.
constexpr int kRowsAtOnce = INGOT_VECTOR_BITS / 64;
constexpr int kVectors = 2;

inline void multiply_lines(const BytePanel& left, int first_row, const BytePanel& right,
                           int first_column, float* totals) {
  x86::Integers sums[kRowsAtOnce][kVectors];
  for (int row = 0; row < kRowsAtOnce; ++row) {
    for (x86::Integers& sum : sums[row])
      sum = x86::repeat((INGOT_VNNI ? left.offsets : left.half_offsets)[first_row + row]);
  }
#pragma GCC unroll 32
  for (int step = 0; step < kPanelSteps; ++step) {
    x86::Integers columns[kVectors];
    for (int i = 0; i < kVectors; ++i) {
      columns[i] = x86::load(
          reinterpret_cast<const uint8_t*>(&right.words[step][first_column + i * x86::kLanes]));
    }
    for (int row = 0; row < kRowsAtOnce; ++row) {
      const x86::Integers codes = x86::repeat(left.words[step][first_row + row]);
      for (int i = 0; i < kVectors; ++i) x86::add_products(sums[row][i], columns[i], codes);
    }
  }
  for (int64_t row = 0; row < kRowsAtOnce; ++row) {
    for (int i = 0; i < kVectors; ++i) {
      const int column = first_column + i * x86::kLanes;
      x86::Integers whole = INGOT_VNNI ? sums[row][i] : x86::repeat(0);
      if (!INGOT_VNNI) x86::add_widened(whole, sums[row][i], 1);
      float* total = totals + (first_row + row) * kPanelLines + column;
      x86::store(x86::add_scaled(x86::load(total), whole, x86::load(right.scales + column),
                                 left.scales[first_row + row]),
                 total);
    }
  }
}

}  // namespace

void INGOT_BYTE_KERNEL(const BytePanel* left, const BytePanel* right, int64_t panels,
                       float* totals) {
  constexpr int kColumnsAtOnce = kVectors * x86::kLanes;
  constexpr int64_t kTurns = int64_t{kPanelLines / kRowsAtOnce} * (kPanelLines / kColumnsAtOnce);
  constexpr int64_t kFetchedInATurn = sizeof left->words / kTurns;
  for (int64_t panel = 0; panel < panels; ++panel) {
#pragma GCC unroll 1
    for (int turn = 0; turn < kTurns; ++turn) {
      for (int64_t byte = 0; byte < kFetchedInATurn; byte += 64) {
        const int64_t at = turn * kFetchedInATurn + byte;
        __builtin_prefetch(reinterpret_cast<const char*>(left + panel + 1) + at);
        __builtin_prefetch(reinterpret_cast<const char*>(right + panel + 1) + at);
      }
      const int row = turn * kRowsAtOnce;
      multiply_lines(left[panel], row % kPanelLines, right[panel],
                     row / kPanelLines * kColumnsAtOnce, totals);
    }
  }
}

}  // namespace ingot::cpu
