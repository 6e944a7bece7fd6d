#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "core/backend.h"

namespace ingot::runtime {

struct AdapterWeights;

// The state of one sequence: the keys and values of each op::Attend, and what each recurrent
// operation carries. Memory is taken as positions are filled, on the device of the first back end
// that runs it. Transformer::make_cache() makes one.
//
// A sliding layer keeps little more than its window, and a recurrent one only its present state. So
// such a cache cannot go back to every position. It keeps snapshots of up to two, and its owner
// runs the tokens after one of those again.
class KvCache {
 public:
  // What one operation stores.
  struct Layout {
    DType type = DType::kF32;
    AttentionShape shape = {};
    Shape state;  // That of a recurrent operation, which has neither of those.

    bool keeps_all() const { return state.empty() && shape.window == 0; }
  };

  // These are of the whole model, so that all its shards go back to the same positions.
  struct Rules {
    int64_t longest_short = INT64_MAX;  // As in RopeScaling.
    int64_t window = 0;                 // The shortest of any layer, or 0 if none slides.
    bool is_recurrent = false;
  };

  // Every pass over the sequence applies `adapter`, if there is one.
  KvCache(std::vector<Layout> layouts, int64_t capacity, const Rules& rules,
          std::shared_ptr<const AdapterWeights> adapter = nullptr)
      : layouts_(std::move(layouts)),
        capacity_(capacity),
        rules_(rules),
        adapter_(std::move(adapter)),
        expected_(capacity) {}

  int64_t length() const { return length_; }
  int64_t capacity() const { return capacity_; }
  bool keeps_all() const { return !rules_.is_recurrent && rules_.window == 0; }

  // Forgets the positions from `length` on, if there are any. It may forget more.
  void truncate(int64_t length) noexcept;
  // Why a snapshot is wanted. One before guesses soon gives way to the next, and the others last.
  enum class Mark : uint8_t { kLasting, kBeforeGuesses };
  // Asks for one when a pass comes to this position, unless an earlier wish is still ahead.
  void mark(int64_t position, Mark kind = Mark::kLasting);
  // A pass takes one snapshot, so one of more rows than this would miss a second.
  int64_t most_rows() const {
    return missed_ > length_ && mark_ > missed_ ? missed_ - length_ : INT64_MAX;
  }

  // Under long RoPE, every position depends on whether the whole sequence is long. A new cache
  // expects one that fills it. This says how long it is, counting what has not run yet, and forgets
  // all positions if they were computed for the other kind.
  void expect(int64_t total) {
    if (usable_for(total) < length_) truncate(0);
    expected_ = total;
  }
  // How many positions that call would keep.
  int64_t usable_for(int64_t total) const {
    return (total > rules_.longest_short) == (expected_ > rules_.longest_short) ? length_ : 0;
  }
  // The most that the expected sequence may grow to, and stay of its kind.
  int64_t longest_alike() const {
    return expected_ > rules_.longest_short ? INT64_MAX : rules_.longest_short;
  }

  // The most memory that it takes, snapshots included, with passes of up to that many rows.
  int64_t most_bytes(int64_t rows) const;

  // With memory of its own, and no snapshots. It forgets the positions from `length` on, as
  // truncate() does.
  KvCache clone(int64_t length = INT64_MAX) const;
  // What going on after `positions` takes, as bytes. Unless it keeps_all(), write() takes only its
  // whole length or none. read() fills an empty cache. Both spans have bytes_for(positions).
  int64_t bytes_for(int64_t positions) const;
  void write(int64_t positions, std::span<std::byte> target) const;
  void read(int64_t positions, std::span<const std::byte> source, Device* device);

 private:
  friend class Transformer;

  // What one operation has stored. Copies share it.
  struct Slot {
    std::shared_ptr<KvLayer> layer;
    int64_t first = 0;  // The position at the layer's start.
    Tensor state;
  };

  // Its sliding layers are the cache's own at that time, which only adds later positions to them
  // before it moves on to new ones. Its states are copies. Its other slots are empty.
  struct Snapshot {
    int64_t position = 0;
    int64_t dropped = 0;
    Mark kind = Mark::kLasting;
    std::vector<Slot> slots;
  };

  // A pass over `rows` more positions. It ends with one of the last two.
  void begin_pass(int64_t rows, Device* device);
  // Those of a batch, for one operation. If it stops at a mark, they are only those before that;
  // once they have run, keep_at_mark() copies the state for the snapshot.
  SequenceRows rows_for(size_t slot, int64_t first_row, int64_t rows);
  bool stops_at_mark(size_t slot) const { return is_marking_ && !layouts_[slot].state.empty(); }
  void keep_at_mark(size_t slot) {
    slots_[slot].state.copy_to(snapshots_.back().slots[slot].state);
  }
  void end_pass(int64_t rows) {
    length_ += rows;
    is_marking_ = false;
  }
  void abandon_pass() noexcept;

  // How many positions the shortest window could do without, from that position on.
  int64_t droppable_at(int64_t position) const;
  // The first position that a layer holds, when the shortest window has dropped so many.
  int64_t first_held(const Layout& layout, int64_t dropped) const;
  // How many positions are dropped at a time.
  int64_t stride() const;
  // The most that a layer with that window holds between passes. Where dropping would save less
  // than snapshots can take, that is the capacity.
  int64_t most_held(int64_t window) const;

  void reserve(int64_t rows);
  void begin_snapshot(int64_t end);
  // Removes the one, if any, that must give way to a new one, which takes over its memory.
  Snapshot make_way_for(Mark kind);
  void return_to_snapshot(int64_t latest) noexcept;
  // Makes room for that many positions in an empty cache, and counts them as filled.
  void extend(int64_t length, Device* device);
  // Views of what going on after `positions` takes of one slot.
  std::vector<Tensor> pieces(size_t slot, int64_t positions) const;

  std::vector<Layout> layouts_;
  std::vector<Slot> slots_;  // Empty until the first pass.
  int64_t capacity_;
  Rules rules_;
  std::shared_ptr<const AdapterWeights> adapter_;
  Device* device_ = nullptr;
  int64_t expected_;
  int64_t length_ = 0;
  int64_t dropped_ = 0;  // By the shortest window.

  std::vector<Snapshot> snapshots_;  // In order of position.
  // It has returned to the last snapshot, whose slots the next pass takes over.
  bool has_returned_ = false;
  bool is_marking_ = false;  // The running pass fills the last snapshot.
  // Where snapshots are wanted, or 0: by mark(), and where truncate() fell far short.
  int64_t mark_ = 0;
  int64_t missed_ = 0;
  Mark kind_of_mark_ = Mark::kLasting;
};

}  // namespace ingot::runtime
