#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "core/backend.h"

namespace ingot::runtime {

// The state of one sequence: the keys and values of each op::Attend. Memory is taken as positions
// are filled, on the device of the first back end that runs it. Transformer::make_cache() makes
// one.
class KvCache {
 public:
  // What one operation stores.
  struct Layout {
    DType type;
    AttentionShape shape;
  };

  // `longest_short` is as in RopeScaling.
  KvCache(std::vector<Layout> layouts, int64_t capacity, int64_t longest_short)
      : layouts_(std::move(layouts)),
        capacity_(capacity),
        longest_short_(longest_short),
        expected_(capacity) {}

  int64_t length() const { return length_; }
  int64_t capacity() const { return capacity_; }
  // Forgets the positions from `length` on, if there are any.
  void truncate(int64_t length) { length_ = std::min(length_, length); }

  // Under long RoPE, every position depends on whether the whole sequence is long. A new cache
  // expects one that fills it. This says how long it is, counting what has not run yet, and forgets
  // all positions if they were computed for the other kind.
  void expect(int64_t total) {
    length_ = usable_for(total);
    expected_ = total;
  }
  // How many positions that call would keep.
  int64_t usable_for(int64_t total) const {
    return (total > longest_short_) == (expected_ > longest_short_) ? length_ : 0;
  }
  // The most that the expected sequence may grow to, and stay of its kind.
  int64_t longest_alike() const { return expected_ > longest_short_ ? INT64_MAX : longest_short_; }

  // With memory of its own.
  KvCache clone() const;

  // For copying: views of all that holds the first `positions`, which are filled, and their size.
  std::vector<Tensor> pieces(int64_t positions) const;
  int64_t bytes_for(int64_t positions) const;
  // Counts the first `length` positions as filled. The caller then writes their pieces().
  void extend(int64_t length, Device* device);

 private:
  friend class Transformer;
  void reserve(int64_t length, Device* device);

  std::vector<Layout> layouts_;
  std::vector<KvLayer> layers_;
  int64_t capacity_;
  int64_t longest_short_;
  int64_t expected_;
  int64_t length_ = 0;
};

}  // namespace ingot::runtime
