// The shim is worth only as much as it is like a GPU, and as it catches faults.

#include <gtest/gtest.h>

#include <array>
#include <functional>
#include <vector>

#include "runtime/cuda/kernels/copies.cuh"
#include "runtime/cuda/shim/instructions.h"

namespace ingot::cuda {
namespace {

// Runs `body` as each thread of two blocks, one forwards and one backwards.
void run(int threads, const std::function<void(int thread)>& body) {
  const auto entry = +[](const std::function<void(int)>& own) {
    wait_for_earlier_kernels();
    own(static_cast<int>(threadIdx.x));
  };
  shim::run_grid({reinterpret_cast<const void*>(entry), {{2}, threads, 64}}, &body);
}

// A fragment's layout in the form in which NVIDIA's CUTLASS gives it: the digits of a lane's
// number, and then of a value's, each with a stride in a column-major matrix.
struct Digit {
  int size;
  int stride;
};

int place(const std::vector<Digit>& layout, int lane, int value) {
  int index = 0;
  int rest = lane + 32 * value;
  for (const auto [size, stride] : layout) index += rest % size * stride, rest /= size;
  return index;
}

int left_at(int index) { return index * 37 % 23 - 11; }
int right_at(int index) { return index * 53 % 19 - 9; }

// `pack` makes a register of the values that its argument gives by their number within it.
template <class Sum, class Pack, class Mma>
void check_mma(int depth, const std::vector<Digit>& of_left, const std::vector<Digit>& of_right,
               const Pack& pack, const Mma& mma) {
  std::array<Sum, 128> results{};
  run(32, [&](int lane) {
    const auto word = [&](const std::vector<Digit>& layout, int (*element)(int), int index) {
      return pack([&](int i) { return element(place(layout, lane, index * depth / 8 + i)); });
    };
    const uint32_t a[4] = {word(of_left, left_at, 0), word(of_left, left_at, 1),
                           word(of_left, left_at, 2), word(of_left, left_at, 3)};
    Sum sums[4] = {1, 1, 1, 1};
    mma(sums, a, word(of_right, right_at, 0), word(of_right, right_at, 1));
    for (int i = 0; i < 4; ++i)
      results[place({{4, 32}, {8, 1}, {2, 16}, {2, 8}}, lane, i)] = sums[i];
  });
  for (int i = 0; i < 128; ++i) {
    int expected = 1;
    for (int k = 0; k < depth; ++k) expected += left_at(i % 16 + 16 * k) * right_at(i / 16 + 8 * k);
    ASSERT_EQ(results[i], expected) << i;
  }
}

TEST(Shim, TensorCoresTakeNvidiasLayouts) {
  check_mma<int>(
      32, {{4, 64}, {8, 1}, {4, 16}, {2, 8}, {2, 256}}, {{4, 32}, {8, 1}, {4, 8}, {2, 128}},
      [](const auto& value) {
        uint32_t word = 0;
        for (int i = 0; i < 4; ++i) word |= (value(i) & 0xFFU) << 8 * i;
        return word;
      },
      mma_s8);
  const std::vector<Digit> left = {{4, 32}, {8, 1}, {2, 16}, {2, 8}, {2, 128}};
  const std::vector<Digit> right = {{4, 16}, {8, 1}, {2, 8}, {2, 64}};
  check_mma<float>(
      16, left, right, [](const auto& value) { return f16_pair(value(0), value(1)); }, mma_f16);
  check_mma<float>(
      16, left, right, [](const auto& value) { return bf16_pair(value(0), value(1)); }, mma_bf16);
}

TEST(Shim, MatricesLoadInNvidiasLayouts) {
  alignas(16) std::array<uint16_t, 256> memory{};
  for (size_t i = 0; i < memory.size(); ++i) memory[i] = i;
  int wrong = 0;
  run(32, [&](int lane) {
    uint32_t plain[4];
    uint32_t transposed[4];
    load_matrices(plain, &memory[8 * lane]);
    load_transposed_matrices(transposed, &memory[8 * lane]);
    for (int i = 0; i < 8; ++i) {
      const auto value = [&](const uint32_t* parts) {
        return static_cast<int>(parts[i / 2] >> i % 2 * 16 & 0xFFFF);
      };
      wrong += value(plain) != place({{32, 2}, {2, 1}, {4, 64}}, lane, i);
      wrong += value(transposed) != place({{4, 16}, {8, 1}, {2, 8}, {4, 64}}, lane, i);
    }
  });
  EXPECT_EQ(wrong, 0);
}

TEST(Shim, AMissingBarrierShowsWhicheverWarpWrites) {
  for (const int writer : {0, 32}) {
    for (const bool synchronizes : {true, false}) {
      int stale = 0;
      run(64, [&](int thread) {
        if (thread == writer) *dynamic_shared_memory() = 7;
        if (synchronizes) __syncthreads();
        if (thread == 32 - writer) stale += *dynamic_shared_memory() != 7;
      });
      EXPECT_EQ(stale, synchronizes ? 0 : 1);
    }
  }
}

alignas(16) constexpr std::array<uint8_t, 16> kSource = {7};

TEST(Shim, ACopyLandsOnlyForThoseWhoWait) {
  for (const bool in_bulk : {true, false}) {
    const Copies copies(in_bulk);
    std::array<int, 2> seen{};
    Barrier barrier{};
    run(32, [&](int lane) {
      if (lane == 0) initialize(&barrier, copies.arrivals());
      __syncthreads();
      copies.start(dynamic_shared_memory(), kSource.data(), lane == 5 ? 16 : 0, false, &barrier);
      copies.arrive_after(&barrier);
      seen[0] = *dynamic_shared_memory();
      __syncthreads();
      wait(&barrier, 0, false);
      seen[1] = *dynamic_shared_memory();
    });
    EXPECT_EQ(seen, (std::array{0xFF, 7}));
  }
}

// Thread 32 reads, and then lets thread 0 copy 16 bytes, of which that announces `expected`.
void refill(bool fences, int expected) {
  Barrier emptied{};
  Barrier filled{};
  run(64, [&](int thread) {
    if (thread == 0) initialize(&emptied, 1), initialize(&filled, 1);
    __syncthreads();
    if (thread == 32) {
      if (fences) fence_before_bulk_copies();
      arrive(&emptied);
      wait(&filled, 0, false);
    } else if (thread == 0) {
      wait(&emptied, 0, false);
      expect_bytes(&filled, expected);
      copy_in_bulk(dynamic_shared_memory(), kSource.data(), 16, false, &filled);
      arrive(&filled);
    }
  });
}

TEST(ShimDeathTest, ABulkCopyNeedsAFenceAndItsBytesAnnounced) {
  refill(true, 16);
  EXPECT_DEATH(refill(false, 16), "no fence");
  EXPECT_DEATH(refill(true, 32), "bytes that it expects");
}

TEST(ShimDeathTest, FaultsEndTheTest) {
  EXPECT_DEATH(run(32, [](int lane) { lane == 0 ? __syncthreads() : __syncwarp(); }),
               "waits for another");
  EXPECT_DEATH(run(32, [](int /*lane*/) { prefetch(dynamic_shared_memory() + 64); }),
               "heap-buffer-overflow");
}

}  // namespace
}  // namespace ingot::cuda
