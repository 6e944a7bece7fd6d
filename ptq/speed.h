#pragma once

// Times a model on random tokens, in tokens per second.

#include <cstdint>
#include <memory>
#include <vector>

#include "runtime/session.h"

namespace ingot::ptq {

struct SpeedTest {
  // A prefill feeds all tokens at once, with logits for the last. Decoding chooses each greedily.
  enum class Kind : uint8_t { kPrefill, kDecode };

  Kind kind;
  int64_t tokens;
  int64_t depth = 0;          // Tokens in the cache when the clock starts.
  int64_t conversations = 1;  // That decode together. The speed is that of them all.
};

class SpeedRunner {
 public:
  // Fills the caches, and runs once to bring the weights into memory.
  SpeedRunner(const runtime::Model& model, const std::shared_ptr<Backend>& backend,
              const SpeedTest& test);
  double run();

 private:
  SpeedTest test_;
  std::vector<int32_t> tokens_;
  std::vector<runtime::Session> sessions_;
};

double median_of(std::vector<double> values);
// The median of three runs.
double speed_of(const runtime::Model& model, const std::shared_ptr<Backend>& backend,
                const SpeedTest& test);

}  // namespace ingot::ptq
