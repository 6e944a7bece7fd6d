// The shim's barriers in shared memory, and the asynchronous copies that they wait for.

#include <bit>
#include <map>
#include <vector>

#include "runtime/cuda/shim/instructions.h"
#include "runtime/cuda/shim/planted_faults.h"

namespace ingot::cuda {
namespace {

struct Copy {
  uint8_t* target;
  const uint8_t* source;
  int bytes;

  void start() const {
    shim::require_aligned(target);
    shim::require_aligned(source);
    shim::require_aligned(source + bytes);
    std::memset(target, 0xFF, bytes);
  }
};

// What a barrier waits for, apart from arrivals.
struct Traffic {
  int missing_bytes = 0;       // Expected in this phase, less those of its bulk copies.
  std::vector<Copy> of_phase;  // This one.
  std::vector<Copy> ended;     // Of earlier phases. They land when a thread has waited.
};
std::map<const Barrier*, Traffic> traffic;
// By thread: calls of copy_16_bytes() that no barrier waits for yet.
std::map<unsigned, std::vector<Copy>> own_copies;

void land(std::vector<Copy>& copies) {
  for (const Copy& copy : copies) std::memcpy(copy.target, copy.source, copy.bytes);
  copies.clear();
}

void move_all(std::vector<Copy>& from, std::vector<Copy>& to) {
  to.insert(to.end(), from.begin(), from.end());
  from.clear();
}

}  // namespace

void fence_before_bulk_copies() { shim::fences() = {.has_fenced = true}; }

void initialize(Barrier* barrier, int count) {
  *barrier = {0, static_cast<uint32_t>(count), static_cast<uint32_t>(count)};
  traffic[barrier] = {};
}

void arrive(Barrier* barrier) {
  barrier->lacks_fence = barrier->lacks_fence || !shim::fences().has_fenced;
  if (--barrier->pending > 0) return;
  Traffic& own = traffic[barrier];
  // A GPU would wait for ever, or go on before the bytes have come.
  if (own.missing_bytes != 0) shim::abort_with("a phase does not get the bytes that it expects");
  move_all(own.of_phase, own.ended);
  barrier->pending = barrier->count;
  barrier->lacked_fence = barrier->lacks_fence;
  barrier->lacks_fence = false;
  ++barrier->phases;
}

void wait(Barrier* barrier, int parity, bool /*is_bounded*/) {
  while (static_cast<int>(barrier->phases % 2) == parity)
    shim::wait_while_equal(&barrier->phases, barrier->phases);
  land(traffic[barrier].ended);
  shim::fences() = {.follows_unfenced = shim::fences().follows_unfenced || barrier->lacked_fence};
}

void expect_bytes(Barrier* barrier, int bytes) { traffic[barrier].missing_bytes += bytes; }

void copy_in_bulk(uint8_t* target, const uint8_t* source, int bytes, bool /*read_once*/,
                  Barrier* barrier) {
  if (shim::fences().follows_unfenced)
    shim::abort_with("no fence lies between a bulk copy and the reads before it");
  Traffic& own = traffic[barrier];
  own.missing_bytes -= bytes;
  Copy& copy = own.of_phase.emplace_back(target, source, bytes);
  copy.start();
  if (shim::is_planted("wrong_bulk_copy")) copy.bytes /= 2;
}

void copy_16_bytes(uint8_t* target, uintptr_t source) {
  own_copies[threadIdx.x].emplace_back(target, std::bit_cast<const uint8_t*>(source), 16).start();
}

void arrive_after_own_copies(Barrier* barrier) {
  move_all(own_copies[threadIdx.x], traffic[barrier].of_phase);
  arrive(barrier);
}

void wait_for_own_copies() { land(own_copies[threadIdx.x]); }

}  // namespace ingot::cuda
