#include "tools/cli/speed.h"

#include <algorithm>
#include <vector>

#include "core/random.h"
#include "runtime/session.h"
#include "tools/cli/stopwatch.h"

namespace ingot::cli {
namespace {

double median_speed(const runtime::Model& model, const std::shared_ptr<Backend>& backend,
                    const SpeedTest& test, int64_t tokens_per_call) {
  runtime::Session session(model, {.backend = backend, .context = test.depth + test.tokens});
  Random random(0);
  std::vector<int32_t> tokens(test.depth + test.tokens);
  for (int32_t& token : tokens) token = static_cast<int32_t>(random.below(model.spec().vocabulary));
  session.feed(std::span(tokens).first(tokens_per_call));  // Brings the weights into memory.

  std::vector<double> speeds;
  while (std::ssize(speeds) < test.repeats) {
    session.reset();
    if (test.depth > 0) session.feed(std::span(tokens).first(test.depth));
    const Stopwatch watch;
    while (session.length() < std::ssize(tokens)) {
      session.feed(std::span(tokens).subspan(session.length(), tokens_per_call));
    }
    speeds.push_back(static_cast<double>(test.tokens) / watch.seconds());
  }
  std::ranges::sort(speeds);
  return speeds[speeds.size() / 2];
}

}  // namespace

double prefill_speed(const runtime::Model& model, const std::shared_ptr<Backend>& backend,
                     const SpeedTest& test) {
  return median_speed(model, backend, test, test.tokens);
}

double decode_speed(const runtime::Model& model, const std::shared_ptr<Backend>& backend,
                    const SpeedTest& test) {
  return median_speed(model, backend, test, 1);
}

}  // namespace ingot::cli
