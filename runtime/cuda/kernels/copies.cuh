#pragma once

// How one warp fills shared memory for the others, in either of two protocols.
//
// With bulk copies, from sm_90, each lane hands its copy to the copy engine and tells the barrier
// how many bytes to expect. Before that, the lanes share each copy, and each one's arrival is put
// off until its part has landed.

#include "runtime/cuda/kernels/common.cuh"

namespace ingot::cuda {

// A whole warp calls each of its functions.
class Copies {
 public:
  __device__ explicit Copies(bool may_be_bulk) : is_bulk_(kHasBulkCopies && may_be_bulk) {}

  // What arrive_after() gives a barrier.
  __device__ int arrivals() const { return is_bulk_ ? 1 : kWarpSize; }

  // Each lane copies none or more 16-byte units from global to dynamic shared memory. What is
  // `read_once` is the first to leave L2.
  __device__ void start(uint8_t* target, const uint8_t* source, int bytes, bool read_once,
                        Barrier* barrier) const {
    if (is_bulk_) {
      if (bytes > 0) {
        expect_bytes(barrier, bytes);
        copy_in_bulk(target, source, bytes, read_once, barrier);
      }
      __syncwarp();
      return;
    }
    const auto offset = static_cast<int>(target - dynamic_shared_memory());
    INGOT_UNROLL(1)
    for (unsigned left = __ballot_sync(kAllLanes, bytes > 0); left != 0; left &= left - 1) {
      const int lane = __ffs(static_cast<int>(left)) - 1;
      uint8_t* to = dynamic_shared_memory() + __shfl_sync(kAllLanes, offset, lane);
      const auto from = __shfl_sync(kAllLanes, reinterpret_cast<uintptr_t>(source), lane);
      const int size = __shfl_sync(kAllLanes, bytes, lane);
      INGOT_UNROLL(1)
      for (int at = lane_index() * 16; at < size; at += kWarpSize * 16)
        copy_16_bytes(to + at, from + at);
    }
  }

  // Holds the barrier's phase open until the copies so far have landed.
  __device__ void arrive_after(Barrier* barrier) const {
    if (!is_bulk_) {
      arrive_after_own_copies(barrier);
    } else if (lane_index() == 0) {
      arrive(barrier);
    }
  }

  // Before the warp leaves.
  __device__ void finish() const {
    if (!is_bulk_) wait_for_own_copies();
  }

  // Later copies may then overwrite what the threads that arrive at this barrier have read.
  __device__ void wait_before_copying(Barrier* barrier, int parity, bool is_bounded) const {
    wait(barrier, parity, is_bounded);
    // A barrier alone does not order their reads before the copy engine's writes.
    if (is_bulk_) fence_before_bulk_copies();
  }

 private:
  bool is_bulk_;
};

}  // namespace ingot::cuda
