#include "qat/batches.h"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <utility>

#include "core/arithmetic.h"
#include "core/error.h"

namespace ingot::qat {
namespace {

void check(const BatchOptions& options) {
  require(options.sequences >= 1 && options.length >= 1, "a batch cannot be {} x {} tokens",
          options.sequences, options.length);
}

std::vector<int64_t> shuffled_indices(int64_t count, Random random) {
  std::vector<int64_t> indices(count);
  std::iota(indices.begin(), indices.end(), 0);
  random.shuffle(indices);
  return indices;
}

}  // namespace

BatchSource text_batches(std::vector<int32_t> tokens, const BatchOptions& options) {
  check(options);
  require(tokens.size() >= 2, "training needs at least 2 tokens, not {}", tokens.size());
  const int64_t pairs = std::ssize(tokens) - 1;
  const int64_t length = std::min(options.length, pairs);
  const int64_t windows = ceil_div(pairs, length);
  return [=, tokens = std::move(tokens), order = std::vector<int64_t>(),
          pass = int64_t{-1}](int64_t step) mutable {
    Batch batch = {length};
    for (int64_t i = step * options.sequences; i < (step + 1) * options.sequences; ++i) {
      if (std::exchange(pass, i / windows) != i / windows) {
        order = shuffled_indices(windows, Random(options.seed, pass));
      }
      if (!options.is_own(i)) continue;
      // The last window reaches back, so that the end of the text is trained on too.
      const auto first = tokens.begin() + std::min(order[i % windows] * length, pairs - length);
      batch.inputs.insert(batch.inputs.end(), first, first + length);
      batch.targets.insert(batch.targets.end(), first + 1, first + length + 1);
    }
    return batch;
  };
}

BatchSource teacher_batches(Teacher& teacher, const BatchOptions& options, Progress progress) {
  check(options);
  const int64_t steps_per_wave = ceil_div(ptq::kSequencesPerWave, options.sequences);
  return [=, &teacher, progress = std::move(progress), wave = ptq::SampledText(),
          wave_index = int64_t{-1}](int64_t step) mutable {
    const int64_t wave_start = step / steps_per_wave * steps_per_wave * options.sequences;
    if (wave_index != step / steps_per_wave) {
      wave = teacher.write(steps_per_wave * options.sequences, options.length,
                           Random(options.seed, step / steps_per_wave), progress,
                           [&](int64_t i) { return options.is_own(wave_start + i); });
      wave_index = step / steps_per_wave;
    }
    const auto own_tokens_before = [&](int64_t end) {
      return options.length * std::ranges::count_if(std::views::iota(wave_start, end),
                                                    [&](int64_t i) { return options.is_own(i); });
    };
    const int64_t first = own_tokens_before(step * options.sequences);
    const int64_t count = own_tokens_before((step + 1) * options.sequences) - first;
    if (count == 0) return Batch{options.length};
    return Batch{options.length,
                 {wave.tokens.begin() + first, wave.tokens.begin() + first + count},
                 {wave.next_tokens.begin() + first, wave.next_tokens.begin() + first + count},
                 wave.states.slice_rows(first, count)};
  };
}

int64_t count_of_second(int64_t batches, double share) {
  return static_cast<int64_t>(static_cast<double>(batches) * share);
}

BatchSource mixed_batches(BatchSource first, BatchSource second, double share) {
  require(share >= 0 && share <= 1, "a share is from 0 to 1, not {}", share);
  return [=, first = std::move(first), second = std::move(second)](int64_t step) {
    const int64_t earlier = count_of_second(step, share);
    return count_of_second(step + 1, share) > earlier ? second(earlier) : first(step - earlier);
  };
}

}  // namespace ingot::qat
