#pragma once

// Matrices of 16-bit floats in shared memory, as operands of the tensor cores.

#include "runtime/cuda/kernels/common.cuh"

namespace ingot::cuda {

template <int kRows, int kColumns>
struct alignas(16) SharedTile {
  // The padding spreads a column over all banks.
  uint16_t values[kRows][kColumns + 8];

  // The block fills it with octet(row, first column). A thread has up to kMost loads in flight.
  template <int kThreads, int kMost, class Source>
  __device__ void fill(const Source& octet) {
    constexpr int kEach = kRows * kColumns / kOctet / kThreads;
    constexpr int kAtOnce = kEach < kMost ? kEach : kMost;
    INGOT_UNROLL(1)
    for (int done = 0; done < kEach; done += kAtOnce) {
      Octet::Pairs loaded[kAtOnce];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        const int first = ((done + i) * kThreads + thread_index()) * kOctet;
        loaded[i] = octet(first / kColumns, first % kColumns);
      }
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        const int first = ((done + i) * kThreads + thread_index()) * kOctet;
        writable_at<Octet::Pairs>(&values[first / kColumns][first % kColumns]) = loaded[i];
      }
    }
  }

  // The same from the octets at address(row, first column), or zeros where that is null. They land
  // while the threads go on; see finish_loads().
  template <int kThreads, class Address>
  __device__ void start_filling(const Address& address) {
#pragma unroll
    for (int i = 0; i < kRows * kColumns / kOctet / kThreads; ++i) {
      const int first = (i * kThreads + thread_index()) * kOctet;
      uint16_t* target = &values[first / kColumns][first % kColumns];
      if (const uint16_t* source = address(first / kColumns, first % kColumns)) {
        copy_16_bytes(reinterpret_cast<uint8_t*>(target), reinterpret_cast<uintptr_t>(source));
      } else {
        writable_at<Octet::Pairs>(target) = {};
      }
    }
  }

  // Each reads 16 x 16 values from a corner. The first is a left operand. The others are two right
  // operands of 8 outputs each, where outputs run along the tile's columns, or along its rows.
  __device__ void load_left(int row, int column, uint32_t (&parts)[4]) const {
    load_matrices(parts, &values[row + lane_index() % 16][column + lane_index() / 16 * 8]);
  }
  __device__ void load_right(int row, int column, uint32_t (&parts)[4]) const {
    load_transposed_matrices(parts,
                             &values[row + lane_index() % 16][column + lane_index() / 16 * 8]);
  }
  __device__ void load_right_transposed(int row, int column, uint32_t (&parts)[4]) const {
    load_matrices(
        parts,
        &values[row + lane_index() % 8 + lane_index() / 16 * 8][column + lane_index() / 8 % 2 * 8]);
  }
};

// Every thread of the block calls it, between SharedTile::start_filling() and any read.
__device__ inline void finish_loads() {
  wait_for_own_copies();
  __syncthreads();
}

// A warp's 16 x 32 sums, as four results of 16 x 8.
struct Scores {
  float values[4][4] = {};

  // Calls visit(value, 0 or 1 for this lane's row g or g + 8, column) for the 16 that a lane holds.
  template <class Visit>
  __device__ void for_each(const Visit& visit) {
    for_each_with(*this, [&](float& value, float /*same*/, int second, int column) {
      visit(value, second, column);
    });
  }
  // The same, with the matching value of `other` as the second argument.
  template <class Visit>
  __device__ void for_each_with(const Scores& other, const Visit& visit) {
#pragma unroll
    for (int i = 0; i < 16; ++i)
      visit(values[i / 4][i % 4], other.values[i / 4][i % 4], i % 4 / 2,
            i / 4 * 8 + lane_index() % 4 * 2 + i % 2);
  }

  // Half of the columns, as the left operand of another product.
  __device__ void to_left(DType type, int half, uint32_t (&parts)[4]) const {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const float (&result)[4] = values[2 * half + i / 2];
      parts[i] = pair_of(type, result[i % 2 * 2], result[i % 2 * 2 + 1]);
    }
  }
};

// What turns a product of a query and a key into an exponent of 2.
__device__ inline float score_scale(int head_size) {
  return 1.44269504f / sqrtf(static_cast<float>(head_size));
}

}  // namespace ingot::cuda
