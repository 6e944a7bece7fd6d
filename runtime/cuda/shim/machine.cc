#include "runtime/cuda/shim/machine.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <mutex>
#include <utility>

// Saves the System V callee-saved registers on this stack, and goes on from another. The C
// library's swapcontext makes a system call each time, and a test switches a hundred million times.
extern "C" void ingot_switch_stack(void** saved, void* next);
asm(R"(
  .pushsection .text
  .type ingot_switch_stack, @function
ingot_switch_stack:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret
  .popsection
)");

namespace ingot::cuda::shim {

Position position;

namespace {

constexpr int kLanes = 32;
constexpr int kMostThreads = 1024;
constexpr size_t kStackBytes = 65 << 10;  // Not a power of two, which would crowd the cache's sets.
constexpr int kSavedRegisters = 6;

struct Fiber {
  void* stack_pointer;
  bool finished;
  // While it waits.
  const uint32_t* word;
  uint32_t value;
  Fences fences;
};

struct Meeting {
  int expected;
  int arrived;
  uint32_t generation;

  void release_if_complete() {
    if (arrived == 0 || arrived < expected) return;
    arrived = 0;
    ++generation;
  }
  void attend() {
    const uint32_t before = generation;
    ++arrived;
    release_if_complete();
    wait_while_equal(&generation, before);
  }
};

struct Warp {
  Meeting meeting;
  // Two, since a lane may start the next exchange while others still read this one.
  alignas(16) std::byte slots[2][kLanes * kMostExchangedBytes];
};

struct Block {
  const Launch* launch;
  const void* arguments;
  std::array<Fiber, kMostThreads> fibers;
  std::array<Warp, kMostThreads / kLanes> warps;
  Meeting barrier;
  uint8_t* shared;
  bool has_waited;
  void* scheduler;
} block;

void yield() {
  ingot_switch_stack(&block.fibers[position.thread.x].stack_pointer, block.scheduler);
}

void run_thread() {
  reinterpret_cast<void (*)(const void*)>(const_cast<void*>(block.launch->entry))(block.arguments);
  block.fibers[position.thread.x].finished = true;
  --block.barrier.expected;
  block.barrier.release_if_complete();
  yield();
}

Fiber new_fiber(int index) {
  static auto* const stacks =
      static_cast<std::byte*>(mmap(nullptr, kMostThreads * kStackBytes, PROT_READ | PROT_WRITE,
                                   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  // The first switch pops the registers and returns into run_thread, aligned as after a call.
  auto** top = reinterpret_cast<void**>(stacks + (index + 1) * kStackBytes);
  top[-1] = nullptr;
  top[-2] = reinterpret_cast<void*>(&run_thread);
  return {static_cast<void*>(top - 2 - kSavedRegisters)};
}

// Returns whether any lane ran.
bool run_warp(int warp, bool backwards) {
  bool ran = false;
  for (bool moved = true; std::exchange(moved, false);) {
    for (int lane = 0; lane < kLanes; ++lane) {
      position.thread.x = warp * kLanes + (backwards ? kLanes - 1 - lane : lane);
      Fiber& fiber = block.fibers[position.thread.x];
      if (fiber.finished || (fiber.word != nullptr && *fiber.word == fiber.value)) continue;
      fiber.word = nullptr;
      ingot_switch_stack(&block.scheduler, fiber.stack_pointer);
      ran = moved = true;
    }
  }
  return ran;
}

void run_block(bool backwards) {
  const int threads = static_cast<int>(position.block_size.x);
  const int warps = threads / kLanes;
  for (int i = 0; i < threads; ++i) block.fibers[i] = new_fiber(i);
  for (int i = 0; i < warps; ++i) block.warps[i].meeting = {kLanes};
  block.barrier = {threads};
  block.has_waited = false;
  std::memset(block.shared, 0xFF, block.launch->geometry.shared_bytes);
  while (block.barrier.expected > 0) {
    bool ran = false;
    for (int i = 0; i < warps; ++i) ran |= run_warp(backwards ? warps - 1 - i : i, backwards);
    if (!ran) abort_with("every thread that is left waits for another");
  }
  if (!block.has_waited) abort_with("a block never waited for earlier kernels");
}

}  // namespace

void run_grid(const Launch& launch, const void* arguments) {
  static std::mutex one_at_a_time;
  static bool backwards = false;
  const std::lock_guard lock(one_at_a_time);
  const Geometry& geometry = launch.geometry;
  const auto extent = [&](int axis) {
    return static_cast<unsigned>(std::max<int64_t>(geometry.grid[axis], 1));
  };
  if (geometry.threads < kLanes || geometry.threads > kMostThreads ||
      geometry.threads % kLanes != 0 || std::max(extent(1), extent(2)) > 65535) {
    abort_with("no GPU takes this grid");
  }
  const std::unique_ptr<void, void (*)(void*)> shared(std::malloc(geometry.shared_bytes),
                                                      std::free);
  block.launch = &launch;
  block.arguments = arguments;
  block.shared = static_cast<uint8_t*>(shared.get());
  position = {.block_size = {static_cast<unsigned>(geometry.threads), 1, 1},
              .grid_size = {extent(0), extent(1), extent(2)}};
  for (unsigned i = 0; i < extent(0) * extent(1) * extent(2); ++i) {
    position.block = {i % extent(0), i / extent(0) % extent(1), i / extent(0) / extent(1)};
    run_block(backwards = !backwards);
  }
}

void abort_with(const char* reason) {
  std::fprintf(stderr, "CUDA shim, block (%u, %u, %u), thread %u: %s\n", position.block.x,
               position.block.y, position.block.z, position.thread.x, reason);
  std::abort();
}

void require_aligned(const void* address) {
  if (reinterpret_cast<uintptr_t>(address) % 16 != 0)
    abort_with("an address is not aligned to 16 bytes");
}

Fences& fences() { return block.fibers[position.thread.x].fences; }

uint8_t* dynamic_shared_memory() { return block.shared; }

void block_barrier() { block.barrier.attend(); }

const std::byte* exchange(const void* own, size_t bytes) {
  Warp& warp = block.warps[position.thread.x / kLanes];
  std::byte* slots = warp.slots[warp.meeting.generation % 2];
  std::memcpy(slots + position.thread.x % kLanes * kMostExchangedBytes, own, bytes);
  warp.meeting.attend();
  return slots;
}

void wait_while_equal(const uint32_t* word, uint32_t value) {
  if (*word != value) return;
  Fiber& fiber = block.fibers[position.thread.x];
  fiber.word = word;
  fiber.value = value;
  yield();
}

void note_wait_for_earlier_kernels() { block.has_waited = true; }

}  // namespace ingot::cuda::shim
