#include "runtime/cuda/kernels/loss.h"

#include <limits>

#include "runtime/cuda/kernels/common.cuh"

namespace ingot::cuda {
namespace {

// log(softmax) of a row, from one pass over it.
class LogSoftmax {
 public:
  LogSoftmax() = default;
  __device__ LogSoftmax(const float* logits, int classes) {
    float largest = std::numeric_limits<float>::lowest();
    float total = 0;
    for_elements(logits, classes, [&](int /*index*/, float logit) {
      const float smaller = __expf(-std::abs(logit - largest));
      total = logit > largest ? total * smaller + 1 : total + smaller;
      largest = fmaxf(largest, logit);
    });
    largest_ = reduce_block(largest, Largest(), -INFINITY);
    log_total_ = logf(reduce_block(total * __expf(largest - largest_), Sum()));
  }

  __device__ float operator()(float logit) const { return (logit - largest_) - log_total_; }

 private:
  float largest_ = 0;
  float log_total_ = 0;
};

// Both losses have the gradient softmax(logits) - (the distribution that they aim at).
__global__ __launch_bounds__(kLossThreads) void loss(INGOT_ARGUMENTS(Loss) a) {
  follow_earlier_kernels();
  const int64_t start = int64_t{blockIdx.x} * a.classes;
  const float* logits = a.logits + start;
  const bool distils = a.targets == nullptr;
  const int target = distils ? 0 : a.targets[blockIdx.x];
  const LogSoftmax own(logits, a.classes);
  const LogSoftmax wanted = distils ? LogSoftmax(a.reference + start, a.classes) : LogSoftmax();
  float total = !distils && target >= 0 && thread_index() == 0 ? -own(logits[target]) : 0;
  if (distils || a.gradient != nullptr) {
#pragma unroll 2
    for (int first = 4 * thread_index(); first < a.classes; first += 4 * kLossThreads) {
      Quad x = Quad::load(logits, first, a.classes);
      const Quad reference = distils ? Quad::load(a.reference + start, first, a.classes) : Quad();
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const float aim = distils ? __expf(wanted(reference[i])) : first + i == target ? 1 : 0;
        if (distils && first + i < a.classes) total += aim * (wanted(reference[i]) - own(x[i]));
        x[i] = target < 0 ? 0 : (__expf(own(x[i])) - aim) * a.gradient_scale;
      }
      if (a.gradient != nullptr) x.store(a.gradient + start, first, a.classes);
    }
  }
  total = reduce_block(total, Sum());
  if (thread_index() == 0) a.losses[blockIdx.x] = total;
}

}  // namespace

Kernel<Loss> loss_kernel() { return kernel_of<Loss>(loss); }

}  // namespace ingot::cuda
