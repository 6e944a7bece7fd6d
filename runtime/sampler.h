#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/random.h"

namespace ingot::runtime {

// The three apply in this order, as in transformers.
struct Sampling {
  float temperature = 0;  // 0 takes the likeliest token, and the first of several.
  int64_t top_k = 0;      // Keeps the k likeliest tokens. 0 keeps all.
  float top_p = 1;        // Keeps the fewest tokens that together are this likely.

  void check() const;
};

class Sampler {
 public:
  Sampler(const Sampling& sampling, Random random);

  // Fails with kNumeric if the logits hold a NaN.
  int32_t sample(std::span<const float> logits);

 private:
  struct Candidate {
    float weight;
    int32_t token;
  };
  void keep_likeliest(size_t count);
  void keep_nucleus();
  double total_weight() const;

  Sampling sampling_;
  Random random_;
  std::vector<Candidate> candidates_;
};

}  // namespace ingot::runtime
