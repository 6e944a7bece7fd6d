#include <algorithm>
#include <cmath>
#include <vector>

#include "core/random.h"
#include "core/stopwatch.h"
#include "ptq/report/layer_text.h"
#include "runtime/cuda/timing.h"
#include "tools/cli/commands.h"
#include "tools/gpu/layer_timing.h"

namespace ingot::cli {
namespace {

// Of the largest output, where products are summed in floats.
constexpr double kTolerance = 1e-4;
constexpr double kGpuTolerance = 2e-3;
constexpr double kSecondsPerKernel = 0.3;

Tensor random_tensor(Shape shape, Random& random) {
  Tensor tensor = Tensor::empty(DType::kF32, std::move(shape));
  for (float& value : tensor.values()) value = static_cast<float>(random.normal());
  return tensor;
}

// The median.
double microseconds(Backend& backend, const Tensor& input, const LinearWeights& layer,
                    Tensor& output) {
  std::vector<double> times;
  for (const Stopwatch total; times.empty() || total.seconds() < kSecondsPerKernel;) {
    const Stopwatch watch;
    backend.linear(input, {{{&layer, &output}}});
    times.push_back(watch.seconds() * 1e6);
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

}  // namespace

Report run_bench_linear(const CommonFlags& common, const LinearBenchFlags& flags) {
  const auto [m, n, k] = flags.shape;
  const Scheme scheme = Scheme::preset(flags.scheme, flags.group_size);
  const std::shared_ptr<Backend> backend = common.job->make_backend();
  const std::shared_ptr<Backend> reference = cpu::make_backend({.isa = cpu::Isa::kReference});
  Random random(flags.seed);
  const Tensor input = random_tensor({m, k}, random);
  const Tensor weight = random_tensor({n, k}, random);
  LinearWeights layer = {PackedMatrix::quantize(weight, scheme.linear.weights, backend->threads()),
                         random_tensor({n}, random), scheme.linear.inputs};
  if (layer.inputs && layer.inputs->is_calibrated())
    layer.inputs = layer.inputs->fitted_to(largest_magnitude(input.values()));

  Tensor expected = Tensor::empty(DType::kF32, {m, n});
  Tensor actual = Tensor::empty(DType::kF32, {m, n});
  const double reference_time = microseconds(*reference, input, layer, expected);
  backend->linear(input, {{{&layer, &actual}}});
  std::ranges::transform(actual.values(), expected.values(), actual.data(), std::minus<>());
  const double error = largest_magnitude(actual.values()) / largest_magnitude(expected.values());
  const double tolerance = common.on_gpu() ? kGpuTolerance : kTolerance;
  if (!(error <= (multiplies_integers(scheme.linear.weights, layer.inputs) ? 0 : tolerance))) {
    fail(ErrorCode::kNumeric,
         "{} disagrees with the reference kernel, by {:.2g} of the largest output",
         backend->kernel_name(layer, m), error);
  }

  const LinearWeights bf16 = {
      .weight = weight.to(DType::kBf16), .bias = layer.bias, .may_round_inputs = true};
  const gpu::LayerTimes times = common.on_gpu()
                                    ? gpu::time_layer(*backend, layer, weight, input, flags.cold)
                                    : gpu::LayerTimes{microseconds(*backend, input, layer, actual),
                                                      microseconds(*backend, input, bf16, actual)};
  const auto [time, bf16_time] = times;
  const std::string machine = common.on_gpu() ? cuda::name_of(*backend->device())
                                              : format("{} threads", backend->threads().size());
  const auto line = [](const std::string& kernel, double value) {
    return format("{:32}{:12.1f} us\n", kernel, value);
  };
  return {{{"scheme", scheme.name},
           {"shape", flags.shape},
           {"kernel", backend->kernel_name(layer, m)},
           {"microseconds", time},
           {"bf16_microseconds", bf16_time},
           {"reference_microseconds", reference_time},
           {"relative_error", error}},
          format("{} ({}), M = {}, N = {}, K = {}, {}. It agrees with the reference to {:.1g}.\n",
                 scheme.name, report::scheme_text(layer), m, n, k, machine, error) +
              line(backend->kernel_name(layer, m), time) +
              line(common.on_gpu() ? "cublas bf16" : backend->kernel_name(bf16, m), bf16_time) +
              line("reference", reference_time)};
}

}  // namespace ingot::cli
