#include "runtime/model/kv_cache.h"

#include <sys/resource.h>
#include <algorithm>
#include <array>
#include <bit>

#include "core/arithmetic.h"
#include "core/error.h"

namespace ingot::runtime {
namespace {

// Positions are dropped in multiples of this. The kernels' segments and tiles divide it, so they
// sum in the same order wherever a layer starts.
constexpr int64_t kDropUnit = 256;
// A sliding layer can always go back this far. Running so many tokens again is also cheap enough to
// need no snapshot.
constexpr int64_t kSlack = 32;
constexpr int64_t kMostSnapshots = 2;
constexpr int64_t kCopies = 1 + kMostSnapshots;  // At most, of what a snapshot holds.

int64_t in_whole_units(int64_t positions) {
  return std::max<int64_t>(positions, 0) / kDropUnit * kDropUnit;
}

bool is_address_space_limited() {
  return std::ranges::any_of(std::array{RLIMIT_AS, RLIMIT_DATA}, [](auto resource) {
    rlimit limit = {};
    return getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
  });
}

int64_t bytes_of(const KvCache::Layout& layout, int64_t positions) {
  const auto& [type, shape, state] = layout;
  if (!state.empty()) return byte_size(DType::kF32, state);
  const int64_t elements = round_up(positions, KvLayer::kTile) * shape.head_size +
                           positions * round_up(shape.head_size, KvLayer::kTile);
  const int64_t scales = size_of(type) == 1 ? 2 * positions : 0;
  return shape.kv_heads * (elements * size_of(type) + scales * size_of(DType::kF32));
}

}  // namespace

int64_t KvCache::droppable_at(int64_t position) const {
  return rules_.window == 0 ? 0 : in_whole_units(position + 1 - rules_.window);
}

int64_t KvCache::first_held(const Layout& layout, int64_t dropped) const {
  return layout.shape.window == 0 ? 0
                                  : in_whole_units(dropped + rules_.window - layout.shape.window);
}

// Dropping copies a window, so this keeps it to two positions' worth for each token.
int64_t KvCache::stride() const {
  return std::max(kDropUnit, in_whole_units(std::min(rules_.window, capacity_) / 2));
}

int64_t KvCache::most_held(int64_t window) const {
  if (window == 0 || window >= capacity_) return capacity_;
  const int64_t beyond = kSlack + stride();
  if (kCopies * (rules_.window + beyond) >= capacity_) return capacity_;
  return window + beyond + (window == rules_.window ? 0 : kDropUnit);
}

void KvCache::mark(int64_t position, Mark kind) {
  // A sliding layer can always go back to the start of its last pass.
  const bool is_needed = kind == Mark::kLasting ? !keeps_all() : rules_.is_recurrent;
  if (!is_needed || mark_ > length_ || position < length_) return;
  mark_ = position;
  kind_of_mark_ = kind;
}

void KvCache::truncate(int64_t length) noexcept {
  if (mark_ > length) mark_ = 0;
  missed_ = std::min(missed_, length);
  if (length >= length_) return;
  if (rules_.is_recurrent || has_returned_ || droppable_at(length) < dropped_) {
    return_to_snapshot(length);
    if (length - length_ > kSlack) missed_ = length;
    return;
  }
  length_ = length;
  while (!snapshots_.empty() && snapshots_.back().position > length) snapshots_.pop_back();
}

void KvCache::return_to_snapshot(int64_t latest) noexcept {
  while (!snapshots_.empty() && snapshots_.back().position > latest) snapshots_.pop_back();
  has_returned_ = !snapshots_.empty();
  length_ = has_returned_ ? snapshots_.back().position : 0;
  dropped_ = has_returned_ ? snapshots_.back().dropped : 0;
}

void KvCache::begin_pass(int64_t rows, Device* device) {
  require(slots_.empty() || device_ == device, "a cache cannot move from one device to another");
  device_ = device;
  for (size_t i = 0; has_returned_ && i < slots_.size(); ++i) {
    const Slot& kept = snapshots_.back().slots[i];
    if (kept.state) kept.state.copy_to(slots_[i].state);
    if (kept.layer) slots_[i] = kept;
  }
  has_returned_ = false;
  if (const int64_t droppable = droppable_at(length_ - kSlack);
      droppable >= dropped_ + stride() && most_held(rules_.window) < capacity_)
    dropped_ = droppable;
  reserve(rows);
  begin_snapshot(length_ + rows);
}

void KvCache::reserve(int64_t rows) {
  slots_.resize(layouts_.size());
  for (size_t i = 0; i < slots_.size(); ++i) {
    const Layout& layout = layouts_[i];
    Slot& slot = slots_[i];
    if (!layout.state.empty()) {
      if (!slot.state) slot.state = Tensor::empty(DType::kF32, layout.state, device_);
      continue;
    }
    const int64_t first = first_held(layout, dropped_);
    const int64_t needed = length_ + rows - first;
    if (slot.layer && slot.first == first && slot.layer->capacity() >= needed) continue;
    int64_t room = std::min(capacity_ - first, most_held(layout.shape.window) + rows);
    // The host's pages cost nothing until they are touched. Where they do, the room doubles as it
    // fills.
    constexpr int64_t kFirstRoom = 1024;
    if (device_ != nullptr || is_address_space_limited())
      room = std::min<int64_t>(room, std::bit_ceil<uint64_t>(std::max(needed, kFirstRoom)));
    slot.layer = std::make_shared<KvLayer>(
        slot.layer && length_ > 0
            ? slot.layer->moved(first - slot.first, length_ - first, room)
            : KvLayer(layout.type, layout.shape.kv_heads, layout.shape.head_size, room, device_));
    slot.first = first;
  }
}

// Takes the earliest wish that this pass comes to.
void KvCache::begin_snapshot(int64_t end) {
  int64_t position = INT64_MAX;
  const int64_t missed = missed_;
  for (int64_t* wish : {&mark_, &missed_}) {
    if (*wish > end) continue;
    if (*wish > 0 && *wish >= length_) position = std::min(position, *wish);
    *wish = 0;
  }
  if (position > end || (!snapshots_.empty() && snapshots_.back().position == position)) return;
  const Mark kind = position == missed ? Mark::kLasting : kind_of_mark_;
  Snapshot next = make_way_for(kind);
  next.kind = kind;
  next.position = position;
  next.dropped = dropped_;
  next.slots.resize(slots_.size());
  for (size_t i = 0; i < slots_.size(); ++i) {
    Slot& kept = next.slots[i];
    if (layouts_[i].shape.window > 0) kept = slots_[i];
    if (slots_[i].state && !kept.state)
      kept.state = Tensor::empty(DType::kF32, layouts_[i].state, device_);
  }
  snapshots_.push_back(std::move(next));
  is_marking_ = true;
}

KvCache::Snapshot KvCache::make_way_for(Mark kind) {
  const bool is_full = std::ssize(snapshots_) == kMostSnapshots;
  if (snapshots_.empty() || (!is_full && snapshots_.back().kind == Mark::kLasting)) return {};
  // Only the last can be one before guesses. Of two others, guesses spare the latest prompt's, and
  // otherwise the one that saves fewer tokens goes.
  if (snapshots_.back().kind == Mark::kLasting &&
      (kind == Mark::kBeforeGuesses ||
       2 * snapshots_.front().position <= snapshots_.back().position))
    std::swap(snapshots_.front(), snapshots_.back());
  Snapshot freed = std::move(snapshots_.back());
  snapshots_.pop_back();
  return freed;
}

SequenceRows KvCache::rows_for(size_t slot, int64_t first_row, int64_t rows) {
  Slot& own = slots_[slot];
  return {own.layer.get(), first_row,
          stops_at_mark(slot) ? snapshots_.back().position - length_ : rows, length_ - own.first,
          &own.state};
}

void KvCache::abandon_pass() noexcept {
  if (std::exchange(is_marking_, false)) snapshots_.pop_back();
  // Some states may have taken the tokens already.
  if (rules_.is_recurrent) return_to_snapshot(length_);
}

int64_t KvCache::most_bytes(int64_t rows) const {
  int64_t bytes = 0;
  for (const Layout& layout : layouts_) {
    const int64_t held = std::min(capacity_, most_held(layout.shape.window) + rows);
    // A snapshot shares a layer that never drops anything.
    const bool is_shared = layout.state.empty() && most_held(layout.shape.window) == capacity_;
    bytes += bytes_of(layout, held) * (is_shared ? 1 : kCopies);
  }
  return bytes;
}

int64_t KvCache::bytes_for(int64_t positions) const {
  int64_t bytes = 0;
  for (const Layout& layout : layouts_)
    bytes += bytes_of(layout, positions - first_held(layout, droppable_at(positions)));
  return positions > 0 ? bytes : 0;
}

std::vector<Tensor> KvCache::pieces(size_t slot, int64_t positions) const {
  const Layout& layout = layouts_[slot];
  const Slot& held =
      (has_returned_ && !layout.keeps_all() ? snapshots_.back().slots : slots_)[slot];
  if (held.state) return {held.state};
  const int64_t first = first_held(layout, droppable_at(positions));
  return held.layer->pieces(first - held.first, positions - first);
}

void KvCache::extend(int64_t length, Device* device) {
  device_ = device;
  length_ = length;
  dropped_ = droppable_at(length);
  reserve(0);
  mark(length);
}

KvCache KvCache::clone(int64_t length) const {
  KvCache copy(layouts_, capacity_, rules_, adapter_);
  copy.expected_ = expected_;
  const int64_t copied = keeps_all() ? std::min(length, length_) : length_;
  if (copied == 0) return copy;
  copy.extend(copied, device_);
  for (size_t slot = 0; slot < slots_.size(); ++slot) {
    const std::vector<Tensor> targets = copy.pieces(slot, copied);
    for (size_t i = 0; const Tensor& piece : pieces(slot, copied)) piece.copy_to(targets[i++]);
  }
  copy.truncate(length);
  return copy;
}

void KvCache::write(int64_t positions, std::span<std::byte> target) const {
  const int64_t open = positions % KvLayer::kTile;
  std::byte* next = target.data();
  for (size_t slot = 0; positions > 0 && slot < slots_.size(); ++slot) {
    const AttentionShape& shape = layouts_[slot].shape;
    for (int64_t index = 0; const Tensor& piece : pieces(slot, positions)) {
      const Tensor readable = piece.on_host();
      next = std::ranges::copy(readable.bytes(), next).out;
      if (index++ >= shape.kv_heads || open == 0) continue;
      // The rest of the keys' last tile may hold those of tokens that were taken back.
      const int64_t size = size_of(piece.dtype());
      for (int64_t element = 0; element < shape.head_size; ++element) {
        std::byte* end = next - element * KvLayer::kTile * size;
        std::fill(end - (KvLayer::kTile - open) * size, end, std::byte{0});
      }
    }
  }
}

void KvCache::read(int64_t positions, std::span<const std::byte> source, Device* device) {
  if (positions == 0) return;
  extend(positions, device);
  const auto borrowed = std::make_shared<char>();
  for (size_t slot = 0; slot < slots_.size(); ++slot) {
    for (const Tensor& piece : pieces(slot, positions)) {
      Tensor(piece.dtype(), piece.shape(), source.data(), borrowed).copy_to(piece);
      source = source.subspan(piece.byte_size());
    }
  }
}

}  // namespace ingot::runtime
