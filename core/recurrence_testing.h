#pragma once

#include <algorithm>
#include <vector>

#include "core/backend.h"
#include "core/tensor_testing.h"

namespace ingot::testing {

// What a back end's operations of core/recurrence.h give at awkward sizes, with their last states.
// Two sequences of 7 and 4 rows go through the recurrent ones, `chunk` rows of each at a time.
inline std::vector<Tensor> recurrent_results(Backend& backend, int64_t chunk) {
  constexpr int64_t kRows = 11;
  std::vector<Tensor> results;
  const auto in_chunks = [&](const Shape& state_shape, int64_t width, const auto& run) {
    Tensor output = nan_tensor({kRows, width});
    Tensor first = nan_tensor(state_shape).on(backend.device());
    Tensor second = nan_tensor(state_shape).on(backend.device());
    for (int64_t done = 0; done < 7; done += chunk) {
      const int64_t of_second = std::min<int64_t>(done, 4);
      const std::vector<SequenceRows> sequences = {
          {nullptr, done, std::min(chunk, 7 - done), done, &first},
          {nullptr, 7 + of_second, std::min(chunk, 4 - of_second), of_second, &second}};
      run(sequences, output);
    }
    results.insert(results.end(), {output, first.on_host(), second.on_host()});
  };
  for (const int64_t taps : {2, 7}) {
    const RecurrentWeights weights = {random_tensor({taps, 531}, 1),
                                      taps == 2 ? Tensor() : random_tensor({531}, 2)};
    const Tensor input = random_tensor({kRows, 531}, 3);
    in_chunks({taps - 1, 531}, 531, [&](const auto& sequences, Tensor& output) {
      backend.convolve(weights, input, sequences, output);
    });
  }
  for (const DeltaShape& shape : {DeltaShape{1, 1, 1, 1}, {2, 6, 19, 75}}) {
    const RecurrentWeights decay = {random_tensor({shape.value_heads}, 4),
                                    random_tensor({shape.value_heads}, 5)};
    const Tensor heads = random_tensor({kRows, shape.input_width()}, 6);
    const Tensor strengths = random_tensor({kRows, shape.value_heads}, 7, 3);
    const Tensor steps = random_tensor({kRows, shape.value_heads}, 8, 10);
    in_chunks(shape.state_shape(), shape.output_width(),
              [&](const auto& sequences, Tensor& output) {
                backend.delta_rule(shape, decay, {heads, strengths, steps}, sequences, output);
              });
  }
  for (const Gating gating : {Gating::kPlain, Gating::kSigmoid}) {
    for (const int64_t gates : {3, 57}) {
      Tensor& values = results.emplace_back(nan_tensor({kRows, 57}));
      backend.slice({5, 19, 30}, random_tensor({kRows, 90}, 9), values);
      backend.gate(gating, random_tensor({kRows, gates}, 10, 30), values);
    }
  }
  return results;
}

}  // namespace ingot::testing
