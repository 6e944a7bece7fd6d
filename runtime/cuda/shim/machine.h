#pragma once

// A GPU's execution model on the host, for tests. Each thread of a block is a fiber. A warp runs as
// far as it can before the next one starts, and every other block takes its warps and lanes
// backwards, so that a missing barrier gives a wrong result. Misuse of the model aborts the test.

#include <cstddef>
#include <cstdint>

#include "runtime/cuda/stream.h"

namespace ingot::cuda::shim {

struct Index {
  unsigned x, y, z;
};

struct Position {
  Index thread, block, block_size, grid_size;
};
// Of the thread that is running.
extern Position position;

// Runs every block, one after another.
void run_grid(const Launch& launch, const void* arguments);

[[noreturn]] void abort_with(const char* reason);

// To 16 bytes.
void require_aligned(const void* address);

// Of the thread that is running. Both are false when it starts.
struct Fences {
  bool has_fenced;        // Since its last wait at a barrier.
  bool follows_unfenced;  // Since its last fence, it has waited for a thread that had not fenced.
};
Fences& fences();

// Filled with NaN bits for each block.
uint8_t* dynamic_shared_memory();

void block_barrier();

// Every lane of the warp gives up to kMostExchangedBytes, and gets what all gave, that far apart.
// The result lasts until the lane's next exchange.
inline constexpr size_t kMostExchangedBytes = 32;
const std::byte* exchange(const void* own, size_t bytes);

// Lets other threads run until *word is no longer `value`.
void wait_while_equal(const uint32_t* word, uint32_t value);

// A kernel must call this on each block.
void note_wait_for_earlier_kernels();

}  // namespace ingot::cuda::shim
