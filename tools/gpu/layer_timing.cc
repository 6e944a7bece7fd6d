#include "tools/gpu/layer_timing.h"

#include <algorithm>
#include <vector>

#include "runtime/cuda/timing.h"

namespace ingot::gpu {
namespace {

constexpr int64_t kColdBytes = 512 << 20;  // Ten times an H100's L2.
constexpr int64_t kMostCopies = 1024;
constexpr int64_t kFewestCalls = 32;

// The mean time of call(one of the copies of `weight`).
template <class Call>
double time_copies(Device& device, const Weight& weight, bool cold, const Call& call) {
  std::vector<Weight> copies = {weight.on(&device)};
  while (cold &&
         std::ssize(copies) < std::min(ceil_div(kColdBytes, weight.byte_size()), kMostCopies)) {
    const Weight& first = copies.front();
    copies.push_back(first.dense() != nullptr ? Weight(first.dense()->clone())
                                              : first.packed()->with_parts([](const Tensor& part) {
                                                  return part ? part.clone() : part;
                                                }));
  }
  return cuda::microseconds_each(device, round_up(kFewestCalls, std::ssize(copies)),
                                 [&](int64_t i) { call(copies[i % copies.size()]); });
}

}  // namespace

LayerTimes time_layer(Backend& backend, const LinearWeights& layer, const Tensor& weight,
                      const Tensor& input, bool cold) {
  Device& device = *backend.device();
  LinearWeights resident = layer.mirrored(&device);
  const Tensor x = input.on(&device);
  Tensor y = Tensor::empty(DType::kF32, {x.rows(), weight.rows()}, &device);
  const Tensor x16 = x.to(DType::kBf16);
  Tensor y16 = Tensor::empty(DType::kBf16, y.shape(), &device);
  return {time_copies(device, layer.weight, cold,
                      [&](const Weight& copy) {
                        resident.weight = copy;
                        backend.linear(x, {{{&resident, &y}}});
                      }),
          time_copies(device, weight.on(&device).to(DType::kBf16), cold, [&](const Weight& copy) {
            cuda::cublas_bf16_product(device, x16, *copy.dense(), y16);
          })};
}

}  // namespace ingot::gpu
