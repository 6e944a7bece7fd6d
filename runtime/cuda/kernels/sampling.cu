// Sampling without a sort. Top-k, top-p and the draw each ask where a running total, taken from the
// likeliest token down, passes some amount; a radix search over histograms answers that. Weights
// are integers, so the totals do not depend on the order of the atomic additions.

#include "runtime/cuda/kernels/common.cuh"
#include "runtime/cuda/kernels/sampling.h"

namespace ingot::cuda {
namespace {

using Amount = unsigned long long;  // The type that CUDA's atomics take.

constexpr int kTokenBits = 22;
constexpr int kDigitBits = 11;
constexpr int kDigits = 1 << kDigitBits;
constexpr int kKeyBits = 5 * kDigitBits;

// A key orders tokens: by the bits of a weight in [0, 1], and then with the lower token first.
__device__ inline Amount key_of(float weight, int token) {
  return Amount{std::bit_cast<uint32_t>(weight)} << (kKeyBits - 30) |
         (kLargestVocabulary - 1 - token);
}
__device__ inline int token_of(Amount key) {
  return kLargestVocabulary - 1 - static_cast<int>(key % kLargestVocabulary);
}
static_assert(kLargestVocabulary == 1 << kTokenBits && kTokenBits + 30 <= kKeyBits);

class Candidates {
 public:
  __device__ Candidates(const float* logits, int count, float best, float temperature)
      : logits_(logits), count_(count), best_(best), temperature_(temperature) {}

  // Lists a few tokens among which are the `count` likeliest, so that later passes read no others.
  // Every thread gives the best of its own logits. If each warp has n that reach some bound, the
  // block has 32 n.
  __device__ void shortlist(int count, float own_best) {
    __shared__ int tokens[kSamplingThreads];
    __shared__ int length;
    const int wanted = (count + warp_count() - 1) / warp_count();
    if (wanted > kWarpSize) return;
    int reaching = 0;
    for (int lane = 0; lane < kWarpSize; ++lane)
      reaching += __shfl_sync(kAllLanes, own_best, lane) >= own_best ? 1 : 0;
    const float of_warp = reduce_lanes(reaching >= wanted ? own_best : -INFINITY, Largest());
    if (thread_index() == 0) length = 0;
    const float bound = -reduce_block(-of_warp, Largest(), -INFINITY);
    for_elements(logits_, count_, [&](int token, float logit) {
      if (logit < bound) return;
      if (const int place = atomicAdd(&length, 1); place < kSamplingThreads) tokens[place] = token;
    });
    __syncthreads();
    is_listed_ = length <= kSamplingThreads;
    if (is_listed_ && thread_index() < length) own_token_ = tokens[thread_index()];
  }

  // Drops the tokens after the one at which the count, or the weight, first passes `amount`.
  __device__ void keep_until(bool counts, Amount amount) { floor_ = key_passing(counts, amount); }

  __device__ Amount total_weight() const {
    Amount total = 0;
    for_each([&](Amount /*key*/, Amount weight) { total += weight; });
    return reduce_block(total, Sum());
  }

  // `amount` is below the total. Where that counts tokens, it may not be: then all stay.
  __device__ Amount key_passing(bool counts, Amount amount) const {
    __shared__ Amount amounts[kDigits];
    __shared__ Amount keys[kDigits];  // Of the bin's token, if it has just one.
    __shared__ int members[kDigits];
    __shared__ int chosen;
    __shared__ Amount left;
    Amount prefix = 0;
    for (int shift = kKeyBits - kDigitBits;; shift -= kDigitBits) {
      __syncthreads();
      for (int i = thread_index(); i < kDigits; i += kSamplingThreads)
        amounts[i] = 0, keys[i] = 0, members[i] = 0;
      if (thread_index() == 0) chosen = -1;
      __syncthreads();
      for_each([&](Amount key, Amount weight) {
        if (key >> shift >> kDigitBits != prefix) return;
        const int digit = static_cast<int>(key >> shift) & (kDigits - 1);
        if (atomicAdd(&members[digit], 1) == 0) keys[digit] = key;
        if (counts) return;
        // Two halves, since only 32-bit additions are native to shared memory.
        auto* halves = reinterpret_cast<unsigned*>(&amounts[digit]);
        const auto low = static_cast<unsigned>(weight);
        const unsigned high =
            static_cast<unsigned>(weight >> 32) + (atomicAdd(halves, low) > ~low ? 1 : 0);
        if (high != 0) atomicAdd(halves + 1, high);
      });
      __syncthreads();
      const int upper = kDigits - 1 - 2 * thread_index();
      const Amount first = counts ? members[upper] : amounts[upper];
      const Amount both = first + (counts ? members[upper - 1] : amounts[upper - 1]);
      const Amount before = total_before(both);
      if (before <= amount && amount < before + both) {
        const bool in_first = amount < before + first;
        chosen = in_first ? upper : upper - 1;
        left = amount - before - (in_first ? 0 : first);
      }
      __syncthreads();
      if (chosen < 0) return floor_;
      if (members[chosen] == 1) return keys[chosen];
      prefix = prefix << kDigitBits | chosen;
      amount = left;
    }
  }

 private:
  static_assert(kDigits == 2 * kSamplingThreads);

  // Calls visit(key, weight) for those of this thread's tokens that remain.
  template <class Visit>
  __device__ void for_each(const Visit& visit) const {
    const auto weigh = [&](int token, float logit) {
      const float weight =
          logit == best_ ? 1 : fminf(__expf(__fdividef(logit - best_, temperature_)), 1);
      const Amount key = key_of(weight, token);
      if (weight >= 0x1p-40f && key >= floor_) visit(key, static_cast<Amount>(weight * 0x1p40f));
    };
    if (!is_listed_) return for_elements(logits_, count_, weigh);
    if (own_token_ >= 0) weigh(own_token_, logits_[own_token_]);
  }

  // The sum over the threads before this one.
  __device__ static Amount total_before(Amount own) {
    __shared__ Amount of_warps[kWarpSize];
    Amount total = own;
    for (int step = 1; step < kWarpSize; step *= 2) {
      const Amount earlier = __shfl_up_sync(kAllLanes, total, step);
      if (lane_index() >= step) total += earlier;
    }
    if (lane_index() == kWarpSize - 1) of_warps[warp_index()] = total;
    __syncthreads();
    return total - own +
           reduce_lanes(lane_index() < warp_index() ? of_warps[lane_index()] : 0, Sum());
  }

  const float* logits_;
  int count_;
  float best_;
  float temperature_;
  Amount floor_ = 0;
  bool is_listed_ = false;
  int own_token_ = -1;  // Of the list.
};

__global__ __launch_bounds__(kSamplingThreads,
                             1) void choose_tokens(INGOT_ARGUMENTS(ChooseTokens) a) {
  follow_earlier_kernels();
  const float* logits = a.logits + int64_t{blockIdx.x} * a.vocabulary;
  float own_best = -INFINITY;
  int own_token = 0;
  for_elements(logits, a.vocabulary, [&](int token, float logit) {
    if (!(logit <= own_best)) own_best = std::isnan(logit) ? INFINITY : logit, own_token = token;
  });
  const float best = reduce_block(own_best, Largest(), -INFINITY);
  int token = -1;
  if (std::isfinite(best) && a.temperature == 0) {
    token = a.vocabulary - reduce_block(own_best == best ? a.vocabulary - own_token : 0, Largest());
  } else if (std::isfinite(best)) {
    Candidates candidates(logits, a.vocabulary, best, fmaxf(a.temperature, 0x1p-126f));
    if (a.top_k > 0) {
      candidates.shortlist(a.top_k, own_best);
      candidates.keep_until(true, a.top_k - 1);
    }
    const auto share_of_total = [&](double share) {
      const Amount total = candidates.total_weight();
      return std::min(total - 1, static_cast<Amount>(share * static_cast<double>(total)));
    };
    if (a.top_p < 1) candidates.keep_until(false, std::max(share_of_total(a.top_p), Amount{1}) - 1);
    token = token_of(candidates.key_passing(false, share_of_total(a.draws[blockIdx.x])));
  }
  if (thread_index() == 0) a.tokens[blockIdx.x] = token;
}

}  // namespace

Kernel<ChooseTokens> choose_tokens_kernel() { return kernel_of<ChooseTokens>(choose_tokens); }

}  // namespace ingot::cuda
