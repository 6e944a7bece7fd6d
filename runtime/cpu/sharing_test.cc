// Plays the real plans on simulated threads, and counts the work that each one gets. Time passes
// only by that count, so the results hold for numbers of cores that this machine lacks.

#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <numeric>
#include <optional>
#include <vector>

#include "core/arithmetic.h"
#include "runtime/cpu/attention_kernels.h"
#include "runtime/cpu/attention_plan.h"
#include "runtime/cpu/integer_kernel.h"
#include "runtime/cpu/lanes.h"
#include "runtime/cpu/output_blocks.h"

namespace ingot::cpu {
namespace {

using Speeds = std::vector<double>;

struct Tally {
  double work = 0;
  double time = 0;

  void operator+=(Tally more) { *this = {work + more.work, time + more.time}; }
  // 1 if no thread ever waited for another.
  double evenness(const Speeds& speeds) const {
    return work / (time * std::reduce(speeds.begin(), speeds.end()));
  }
};

// One parallel loop. Whichever thread is free first calls take(thread), which gives the work of its
// next task, or none.
template <class Take>
Tally play(const Speeds& speeds, int threads, const Take& take) {
  Tally tally;
  std::vector<double> free_at(threads);
  for (int working = threads; working > 0;) {
    const auto thread = static_cast<int>(std::ranges::min_element(free_at) - free_at.begin());
    if (const std::optional<double> work = take(thread)) {
      tally.work += *work;
      free_at[thread] += *work / speeds[thread];
    } else {
      tally.time = std::max(tally.time, free_at[thread]);
      free_at[thread] = INFINITY;
      --working;
    }
  }
  return tally;
}

template <class Work>
Tally play_lanes(const Speeds& speeds, int64_t count, Lanes::Sizes sizes, const Work& work_of) {
  Lanes lanes(count, static_cast<int>(speeds.size()), sizes);
  std::vector<int> takings(count);
  const Tally tally = play(speeds, lanes.threads(), [&](int thread) -> std::optional<double> {
    const auto [begin, end] = lanes.take(thread);
    if (begin == end) return std::nullopt;
    double work = 0;
    for (int64_t item = begin; item < end; ++item) {
      ++takings[item];
      work += work_of(item);
    }
    return work;
  });
  EXPECT_EQ(std::ranges::count(takings, 1), count);
  return tally;
}

struct Model {
  const char* name;
  int64_t blocks, width, hidden, heads, kv_heads, head_size, vocabulary;
};
constexpr Model kSmall = {"135M", 30, 576, 1536, 9, 3, 64, 49152};
constexpr Model kMiddle = {"1.7B", 24, 2048, 8192, 32, 32, 64, 49152};
constexpr Model kLarge = {"8B", 32, 4096, 14336, 32, 8, 128, 128256};

// Work is counted in multiply-adds, and the grains are those of integer_linear().
Tally play_product(const Speeds& speeds, int64_t tokens, int64_t rows, int64_t columns) {
  const Grain grain = tokens == 1 ? Grain{1, 16, 2} : Grain{kAvx512Band, 32};
  const OutputPlan plan(tokens, rows / grain.outputs, columns, static_cast<int>(speeds.size()),
                        grain);
  const Tally tally = play_lanes(speeds, plan.items, plan.sizes, [&](int64_t item) {
    const int64_t height = std::min(plan.height, tokens - item / plan.units * plan.height);
    return static_cast<double>(height * plan.streams * grain.outputs * columns);
  });
  EXPECT_EQ(tally.work, tokens * rows * columns);
  return tally;
}

Tally play_attention(const Speeds& speeds, const Model& model, int64_t rows, int64_t depth) {
  const auto threads = static_cast<int>(speeds.size());
  const int64_t end = depth + rows;
  const AttentionPlan plan(model.kv_heads, rows, ceil_div(end, kSegment), threads);
  const int64_t tasks = model.kv_heads * plan.parts;
  const auto work_of = [&](int64_t task) {
    const bool by_rows = plan.cut == AttentionPlan::Cut::kRows;
    const bool by_segments = plan.cut == AttentionPlan::Cut::kSegments;
    const int64_t first = by_rows ? plan.rows_of(task).first : 0;
    const int64_t last = by_rows ? std::min(rows, first + plan.rows_per_task) : rows;
    int64_t pairs = 0;
    for (int64_t seen = depth + first + 1; seen <= depth + last; ++seen)
      pairs += by_segments ? std::clamp<int64_t>(seen - task % plan.parts * kSegment, 0, kSegment)
                           : seen;
    const int64_t group = model.heads / model.kv_heads;
    return static_cast<double>(pairs * 2 * model.head_size * group);
  };
  int64_t next = 0;
  const Tally tally = plan.cut == AttentionPlan::Cut::kSegments
                          ? play_lanes(speeds, tasks, {}, work_of)
                          : play(speeds, threads, [&](int /*thread*/) {
                              return next < tasks ? std::optional(work_of(next++)) : std::nullopt;
                            });
  EXPECT_EQ(tally.work, rows * (depth + end + 1) * model.head_size * model.heads);
  return tally;
}

double evenness_of_pass(const Speeds& speeds, const Model& model, int64_t tokens, int64_t depth) {
  const int64_t queries = model.heads * model.head_size;
  Tally block = play_attention(speeds, model, tokens, depth);
  block +=
      play_product(speeds, tokens, queries + 2 * model.kv_heads * model.head_size, model.width);
  block += play_product(speeds, tokens, model.width, queries);
  block += play_product(speeds, tokens, 2 * model.hidden, model.width);
  block += play_product(speeds, tokens, model.width, model.hidden);
  Tally pass = play_product(speeds, 1, model.vocabulary, model.width);
  for (int64_t i = 0; i < model.blocks; ++i) pass += block;
  return pass.evenness(speeds);
}

// Every other one has half the speed, as efficiency cores do.
Speeds unequal(int threads) {
  Speeds speeds(threads, 1);
  for (int i = 1; i < threads; i += 2) speeds[i] = 0.5;
  return speeds;
}

struct Floors {
  double equal;
  double unequal;
};

void expect_even(const Model& model, int64_t tokens, int64_t depth, int most_threads,
                 Floors floors) {
  std::printf("%-4s %3ld tokens after %4ld, equal/unequal:", model.name, tokens, depth);
  for (const int threads : {4, 6, 8, 12, 16, 24, 32, 48, 64}) {
    const double even = evenness_of_pass(Speeds(threads, 1), model, tokens, depth);
    const double uneven = evenness_of_pass(unequal(threads), model, tokens, depth);
    std::printf("  %d: %.2f/%.2f", threads, even, uneven);
    if (threads > most_threads) continue;
    EXPECT_GE(even, floors.equal) << model.name << " on " << threads;
    EXPECT_GE(uneven, floors.unequal) << model.name << " on " << threads;
  }
  std::printf("\n");
}

TEST(Sharing, APromptKeepsEveryThreadBusy) {
  for (const Model& model : {kSmall, kMiddle, kLarge}) {
    for (const int64_t depth : {0, 4096}) expect_even(model, 512, depth, 64, {0.9, 0.85});
  }
}

// A single token of the 135M has matrices of only 36 tiles.
TEST(Sharing, ATokenKeepsAsManyThreadsBusyAsItsMatricesHaveTilesFor) {
  for (const int64_t depth : {64, 4096}) {
    expect_even(kSmall, 1, depth, 8, {0.8, 0.75});
    expect_even(kMiddle, 1, depth, 64, {0.8, 0.75});
    expect_even(kLarge, 1, depth, 64, {0.8, 0.75});
  }
}

TEST(Sharing, OthersTakeTheLaneOfAThreadThatNeverComes) {
  Lanes lanes(1000, 8, {});
  int64_t taken = 0;
  for (Lanes::Piece piece; (piece = lanes.take(3)).end > 0;) taken += piece.end - piece.begin;
  EXPECT_EQ(taken, 1000);
}

TEST(Sharing, RealThreadsTakeEachItemOnce) {
  for (const int size : {1, 3, 70}) {
    ThreadPool threads(size);
    for (const int64_t count : {0, 1, 5, 69, 5000}) {
      for (const Lanes::Sizes sizes : {Lanes::Sizes{}, {7, 7}, {2, 40}}) {
        std::vector<std::atomic<int>> takings(count);
        for_each_piece(threads, count, sizes, [&](int64_t begin, int64_t end) {
          EXPECT_LE(end - begin, sizes.most);
          for (int64_t item = begin; item < end; ++item) ++takings[item];
        });
        EXPECT_EQ(std::count(takings.begin(), takings.end(), 1), count);
      }
    }
  }
}

}  // namespace
}  // namespace ingot::cpu
