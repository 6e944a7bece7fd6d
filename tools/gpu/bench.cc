// Benchmarks on random weights. Each argument is a case, and gets a line of JSON:
//
//   model SHAPE SCHEME|bf16 DEPTH PREFILL DECODE   prefill, decode, and greedy and sampled
//   generation linear SCHEME M N K warm|cold                  one layer beside cuBLAS qat SHAPE
//   SCHEME BATCH CONTEXT                 whole steps with cross-entropy

#include <algorithm>
#include <iostream>
#include <sstream>

#include "core/io/json.h"
#include "core/stopwatch.h"
#include "ptq/speed.h"
#include "qat/prepare.h"
#include "qat/trainer.h"
#include "runtime/cuda/timing.h"
#include "runtime/cuda/training_backend.h"
#include "runtime/session.h"
#include "tools/gpu/layer_timing.h"
#include "tools/gpu/random_weights.h"

namespace ingot::gpu {
namespace {

constexpr int kWarmSteps = 2;
constexpr int kTimedSteps = 7;

template <class T>
T next(std::istream& words) {
  T value{};
  require(static_cast<bool>(words >> value), "the case lacks a word; see tools/gpu/bench.cc");
  return value;
}

class Bench {
 public:
  Json run(std::istream& words) {
    const auto kind = next<std::string>(words);
    require(kind == "model" || kind == "linear" || kind == "qat", "no case is called {}", kind);
    Json result = kind == "model" ? model(words) : kind == "linear" ? linear(words) : qat(words);
    result["gpu"] = cuda::name_of(*forward_->device());
    return result;
  }

 private:
  Json model(std::istream& words) {
    const runtime::ModelSpec spec = shape_named(next<std::string>(words));
    const auto scheme = next<std::string>(words);
    const auto depth = next<int64_t>(words);
    const auto prefilled = next<int64_t>(words);
    const auto decoded = next<int64_t>(words);
    const runtime::Model model(weights_.model(
        spec, scheme == "bf16" ? std::nullopt : std::optional(Scheme::preset(scheme)),
        DType::kBf16));
    const auto generation_speed = [&](const Sampling& sampling) {
      runtime::Session session(model, {forward_});
      session.generate(std::vector<int32_t>(depth + 1, 1), {4, sampling});
      const Stopwatch watch;
      return static_cast<double>(session.generate({{1}}, {decoded, sampling}).tokens.size()) /
             watch.seconds();
    };
    return {{"bytes", model.data().byte_size()},
            {"prefill_tokens_per_s",
             ptq::speed_of(model, forward_, {ptq::SpeedTest::Kind::kPrefill, prefilled, depth})},
            {"decode_tokens_per_s",
             ptq::speed_of(model, forward_, {ptq::SpeedTest::Kind::kDecode, decoded, depth})},
            {"greedy_tokens_per_s", generation_speed({})},
            {"sampled_tokens_per_s", generation_speed({0.8f, 40, 0.95f})}};
  }

  Json linear(std::istream& words) {
    const LayerScheme grids = Scheme::preset(next<std::string>(words)).linear;
    const auto m = next<int64_t>(words);
    const auto n = next<int64_t>(words);
    const auto k = next<int64_t>(words);
    const Tensor weight = weights_.matrix({n, k});
    const LayerTimes times = time_layer(
        *forward_, {backend_->pack(weight, grids.weights), {}, calibrated(grids.inputs, 0.1f)},
        weight, weights_.matrix({m, k}), next<std::string>(words) == "cold");
    return {{"microseconds", times.microseconds},
            {"cublas_bf16_microseconds", times.bf16_microseconds},
            {"speedup", times.bf16_microseconds / times.microseconds}};
  }

  Json qat(std::istream& words) {
    const runtime::ModelSpec spec = shape_named(next<std::string>(words));
    qat::LanguageModel model(weights_.model(spec, {}, DType::kF32));
    qat::prepare(model, Scheme::preset(next<std::string>(words)));
    const qat::BatchOptions shape = {next<int64_t>(words), next<int64_t>(words), 0};
    Random random(0);
    std::vector<int32_t> text(shape.sequences * shape.length * (kWarmSteps + kTimedSteps + 1));
    for (int32_t& token : text) token = static_cast<int32_t>(random.below(spec.vocabulary));
    qat::Trainer trainer(model, qat::text_batches(text, shape), backend_, {1000, 1e-5f});
    // A step returns while its update still runs, and the next one waits for that.
    for (int i = 0; i < kWarmSteps; ++i) trainer.step();
    const Stopwatch watch;
    float loss = 0;
    for (int i = 0; i < kTimedSteps; ++i) loss = trainer.step();
    return {{"tokens_per_s",
             static_cast<double>(kTimedSteps * shape.sequences * shape.length) / watch.seconds()},
            {"final_loss", loss},
            {"peak_gpu_bytes", forward_->device()->peak_bytes()}};
  }

  std::shared_ptr<TrainingBackend> backend_ = cuda::make_training_backend();
  std::shared_ptr<Backend> forward_ = forward_of(backend_);
  RandomWeights weights_{*backend_};
};

}  // namespace
}  // namespace ingot::gpu

int main(int count, char** arguments) {
  int failures = 0;
  for (const char* line : std::span(arguments + 1, count - 1)) {
    ingot::Json result = {{"case", line}};
    try {
      std::istringstream words(line);
      result.update(ingot::gpu::Bench().run(words));
    } catch (const std::exception& error) {
      result["error"] = error.what();
      ++failures;
    }
    std::cout << result.dump() << std::endl;
  }
  return failures == 0 ? 0 : 1;
}
