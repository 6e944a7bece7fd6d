#include "runtime/cuda/shim/instructions.h"

#include <array>
#include <bit>
#include <vector>

#include "core/dtype.h"

namespace ingot::cuda {
namespace {

unsigned lane() { return threadIdx.x % 32; }

template <class T>
const T& given_by(const std::byte* all, unsigned lane) {
  return *reinterpret_cast<const T*>(all + lane * shim::kMostExchangedBytes);
}

float from_f16(uint32_t bits) {
  static const auto kValues = [] {
    std::vector<float> values(1 << 16);
    for (size_t i = 0; i < values.size(); ++i)
      values[i] = std::bit_cast<F16>(static_cast<uint16_t>(i));
    return values;
  }();
  return kValues[bits & 0xFFFF];
}

float from_bf16(uint32_t bits) { return std::bit_cast<float>(bits << 16); }

// The PTX manual's layouts. With n elements in a register, lane 4g + t holds in a[i] the row
// g + 8 * (i % 2) from column n * t + 4n * (i / 2), and in b[i] the column g from row n * t + 4n *
// i.
template <class Sum, class Dot>
void mma(Sum (&sums)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1, const Dot& dot) {
  struct Fragments {
    uint32_t a[4];
    uint32_t b[2];
  };
  const Fragments own = {{a[0], a[1], a[2], a[3]}, {b0, b1}};
  const std::byte* all = shim::exchange(&own, sizeof own);
  for (unsigned i = 0; i < 4; ++i) {
    const unsigned column = lane() % 4 * 2 + i % 2;
    for (unsigned half = 0; half < 2; ++half) {
      for (unsigned t = 0; t < 4; ++t) {
        sums[i] = dot(given_by<Fragments>(all, lane() / 4 * 4 + t).a[2 * half + i / 2],
                      given_by<Fragments>(all, 4 * column + t).b[half], sums[i]);
      }
    }
  }
}

template <float (*kWiden)(uint32_t)>
float dot_of_pairs(uint32_t a, uint32_t b, float sum) {
  return sum + (kWiden(a) * kWiden(b) + kWiden(a >> 16) * kWiden(b >> 16));
}

void gather_matrices(uint32_t (&parts)[4], const uint16_t* row, bool transposed) {
  shim::require_aligned(row);
  const std::byte* rows = shim::exchange(static_cast<const void*>(&row), sizeof row);
  for (unsigned i = 0; i < 4; ++i) {
    const auto element = [&](unsigned major, unsigned minor) -> uint32_t {
      return given_by<const uint16_t*>(
          rows, 8 * i + (transposed ? minor : major))[transposed ? major : minor];
    };
    parts[i] = element(lane() / 4, lane() % 4 * 2) | element(lane() / 4, lane() % 4 * 2 + 1) << 16;
  }
}

}  // namespace

uint32_t __byte_perm(uint32_t low, uint32_t high, uint32_t selectors) {
  uint32_t result = 0;
  for (int i = 0; i < 4; ++i) {
    result |=
        static_cast<uint32_t>((uint64_t{high} << 32 | low) >> (selectors >> 4 * i & 7) * 8 & 0xFF)
        << 8 * i;
  }
  return result;
}

int __dp4a(int a, int b, int sum) {
  for (int shift = 0; shift < 32; shift += 8)
    sum += static_cast<int8_t>(a >> shift) * static_cast<int8_t>(b >> shift);
  return sum;
}

void prefetch(const void* address) {
  [[maybe_unused]] const char byte = *static_cast<const volatile char*>(address);
}

unsigned __ballot_sync(unsigned /*all lanes*/, bool vote) {
  const std::byte* votes = shim::exchange(&vote, sizeof vote);
  unsigned bits = 0;
  for (unsigned i = 0; i < 32; ++i) bits |= (given_by<bool>(votes, i) ? 1U : 0U) << i;
  return bits;
}

void mma_s8(int (&sums)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  mma(sums, a, b0, b1, __dp4a);
}
void mma_f16(float (&sums)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  mma(sums, a, b0, b1, dot_of_pairs<from_f16>);
}
void mma_bf16(float (&sums)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  mma(sums, a, b0, b1, dot_of_pairs<from_bf16>);
}

void load_matrices(uint32_t (&parts)[4], const uint16_t* row) {
  gather_matrices(parts, row, false);
}
void load_transposed_matrices(uint32_t (&parts)[4], const uint16_t* row) {
  gather_matrices(parts, row, true);
}

uint32_t f16_pair(float low, float high) {
  return std::bit_cast<uint32_t>(std::array{static_cast<F16>(low), static_cast<F16>(high)});
}
uint32_t bf16_pair(float low, float high) {
  return std::bit_cast<uint32_t>(std::array{Bf16(low), Bf16(high)});
}
float2 floats_of_f16_pair(uint32_t pair) { return {from_f16(pair), from_f16(pair >> 16)}; }

uint32_t f16_pair_fma(uint32_t a, uint32_t b, uint32_t c) {
  return f16_pair(from_f16(a) * from_f16(b) + from_f16(c),
                  from_f16(a >> 16) * from_f16(b >> 16) + from_f16(c >> 16));
}

uint32_t f16_pair_of_e4m3(uint32_t bytes) {
  return f16_pair(static_cast<float>(E4m3::from_bits(static_cast<int>(bytes))),
                  static_cast<float>(E4m3::from_bits(static_cast<int>(bytes >> 8))));
}

uint32_t e4m3_pair(float low, float high) { return E4m3(low).bits | E4m3(high).bits << 8; }

}  // namespace ingot::cuda
