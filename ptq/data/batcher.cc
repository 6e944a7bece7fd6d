#include "ptq/data/batcher.h"

#include <xxhash.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <utility>

#include "core/error.h"

namespace ingot::ptq {
namespace {

// What a shuffle of [0, count) puts at `index`, without a table: a Feistel network permutes the
// next power of 4, and is applied again until it lands in range.
int64_t shuffled(int64_t index, int64_t count, uint64_t seed, uint64_t pass) {
  constexpr uint64_t kRounds = 8;
  const auto half = static_cast<int>((std::bit_width(static_cast<uint64_t>(count)) + 1) / 2);
  const uint64_t mask = (uint64_t{1} << half) - 1;
  do {
    uint64_t left = index >> half;
    uint64_t right = index & mask;
    for (uint64_t round = 0; round < kRounds; ++round) {
      const std::array words = {seed, pass, round, right};
      left = std::exchange(right, left ^ (XXH3_64bits(words.data(), sizeof(words)) & mask));
    }
    index = static_cast<int64_t>(left << half | right);
  } while (index >= count);
  return index;
}

}  // namespace

Batcher::Batcher(const Dataset& data, const PackingOptions& options)
    : data_(&data), options_(options), loads_(options.ranks->size()) {
  require(options.sequences >= 1, "a batch cannot have {} sequences", options.sequences);
  require(options.epochs >= 0, "there cannot be {} epochs", options.epochs);
  for (int64_t i = 0; i < data.pieces(); ++i) pieces_ += data.is_held_out(data.piece(i)) ? 0 : 1;
  if (options.epochs > 0)
    left_ = std::max<int64_t>(std::llround(options.epochs * static_cast<double>(pieces_)), 1);
  waiting_ = draw();
}

std::vector<Dataset::Piece> Batcher::next() {
  std::vector<Dataset::Piece> own;
  int64_t room = options_.sequences * data_->length();
  // Data that is smaller than a batch is not repeated to fill it.
  const auto fits = [&](int64_t taken) {
    return taken < options_.sequences || (taken < pieces_ && waiting_.size - 1 <= room);
  };
  for (int64_t taken = 0; left_ > 0 && fits(taken); ++taken, --left_) {
    const Dataset::Piece piece = std::exchange(waiting_, draw());
    room -= piece.size - 1;
    const auto lightest = std::ranges::min_element(loads_);
    *lightest += piece.size;
    if (lightest - loads_.begin() == options_.ranks->rank()) own.push_back(piece);
  }
  ++batches_done_;
  return own;
}

Dataset::Piece Batcher::draw() {
  while (true) {
    const int64_t count = data_->pieces();
    const Dataset::Piece piece =
        data_->piece(shuffled(drawn_ % count, count, options_.seed, drawn_ / count));
    ++drawn_;
    if (!data_->is_held_out(piece)) return piece;
  }
}

Windows calibration_windows(const Dataset& data, int64_t tokens, int64_t longest, uint64_t seed) {
  Windows windows;
  Batcher batcher(data, {.sequences = 1, .seed = seed, .epochs = 1});
  while (tokens > 0 && !batcher.has_ended()) {
    for (Dataset::Piece piece : batcher.next()) {
      piece.size = std::min(piece.size - 1, longest);
      tokens -= std::ssize(windows.emplace_back(data.read(piece).ids));
    }
  }
  return windows;
}

}  // namespace ingot::ptq
