#include "runtime/cuda/timing.h"

#include <algorithm>
#include <vector>

#include "runtime/cuda/gpu.h"

namespace ingot::cuda {
namespace {

constexpr int kTimedRuns = 15;

}  // namespace

double microseconds_each(Device& device, int64_t count, const std::function<void(int64_t)>& call) {
  auto& gpu = dynamic_cast<Gpu&>(device);
  std::vector<double> seconds(kTimedRuns);
  gpu.exclusively([&] {
    const auto call_all = [&] {
      for (int64_t i = 0; i < count; ++i) {
        call(i);
        gpu.queue().submit();
      }
    };
    call_all();  // Loads the kernels and takes the memory.
    Stream& stream = gpu.stream();
    const Stream::Work graph = stream.capture(call_all);
    for (double& each : seconds) {
      graph();  // Keeps the GPU busy while the timed one is launched.
      each = stream.seconds_of(graph);
    }
  });
  std::ranges::sort(seconds);
  return seconds[kTimedRuns / 2] * 1e6 / static_cast<double>(count);
}

void cublas_bf16_product(Device& device, const Tensor& input, const Tensor& weight,
                         Tensor& output) {
  auto& gpu = dynamic_cast<Gpu&>(device);
  gpu.exclusively([&] {
    gpu.stream().gemm({{input.address()},
                       {weight.address(), true},
                       DType::kBf16,
                       output.address(),
                       DType::kBf16,
                       input.rows(),
                       weight.rows(),
                       weight.columns()});
  });
}

std::string name_of(Device& device) { return dynamic_cast<Gpu&>(device).properties().name; }

}  // namespace ingot::cuda
