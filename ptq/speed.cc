#include "ptq/speed.h"

#include <algorithm>

#include "core/random.h"
#include "core/stopwatch.h"

namespace ingot::ptq {
namespace {

// It neither stops by itself nor makes text.
runtime::Model tireless(const runtime::Model& model) {
  runtime::ModelData data = model.data();
  data.info.generation = {};
  data.info.tokenizer_json.clear();
  runtime::Model plain(data);
  return model.adapter() == nullptr ? plain : plain.with_adapter({model.adapter()->layers});
}

}  // namespace

SpeedRunner::SpeedRunner(const runtime::Model& model, const std::shared_ptr<Backend>& backend,
                         const SpeedTest& test)
    : test_(test), tokens_(test.depth + test.tokens + test.conversations) {
  Random random(0);
  for (int32_t& token : tokens_)
    token = static_cast<int32_t>(random.below(model.spec().vocabulary));
  const int64_t context = std::min(test.depth + test.tokens + 1, model.spec().max_positions);
  sessions_.emplace_back(tireless(model), runtime::SessionOptions{backend, context});
  if (test.depth > 0) sessions_.front().feed(std::span(tokens_).first(test.depth));
  while (std::ssize(sessions_) < test.conversations) sessions_.push_back(sessions_.front().fork());
  run();
}

double SpeedRunner::run() {
  for (runtime::Session& session : sessions_) {
    // A recurrent model reads some tokens again after a rewind, which must not be timed.
    const int64_t read_now = test_.depth > 0 && session.model().spec().is_recurrent() ? 1 : 0;
    session.rewind(test_.depth - read_now);
    if (read_now > 0) session.feed({&tokens_[session.length()], 1});
  }
  const auto fresh = std::span(tokens_).subspan(test_.depth);
  const Stopwatch watch;
  if (test_.kind == SpeedTest::Kind::kPrefill) {
    sessions_.front().feed(fresh.first(test_.tokens));
    return static_cast<double>(test_.tokens) / watch.seconds();
  }
  std::vector<runtime::Request> requests;
  requests.reserve(sessions_.size());
  for (runtime::Session& session : sessions_)
    requests.push_back({&session, fresh.subspan(requests.size(), 1), {test_.tokens}});
  size_t count = 0;
  for (const runtime::Generation& result : runtime::Session::generate_together(requests))
    count += result.tokens.size();
  return static_cast<double>(count) / watch.seconds();
}

double median_of(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[values.size() / 2] + values[(values.size() - 1) / 2]) / 2;
}

double speed_of(const runtime::Model& model, const std::shared_ptr<Backend>& backend,
                const SpeedTest& test) {
  SpeedRunner runner(model, backend, test);
  return median_of({runner.run(), runner.run(), runner.run()});
}

}  // namespace ingot::ptq
