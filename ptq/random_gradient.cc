#include "ptq/random_gradient.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "ptq/methods/eigen_views.h"

namespace ingot::ptq {
namespace {

Channels random_signs(int64_t count, Random& random) {
  Channels signs(count);
  for (float& sign : signs) sign = random.bits() % 2 == 0 ? 1 : -1;
  return signs;
}

// Turns logits into the sum over v of s[v] sqrt(p[v]) (p - the unit vector of v), for random signs
// s. It has the second moment of the gradient under a label drawn from p, with far less variance,
// and varies smoothly with the logits.
void for_softmax(Tensor& logits, Random random, ThreadPool& threads) {
  const int64_t vocabulary = logits.columns();
  const Channels signs = random_signs(2 * vocabulary, random);
  std::vector<int64_t> starts(logits.rows());
  for (int64_t& start : starts) start = random.below(vocabulary);
  threads.for_ranges(logits.rows(), vocabulary, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      Eigen::Map<Channels> roots(logits.row(row), vocabulary);
      // The floor keeps denormal numbers, which are slow, out of the backward pass.
      roots = ((roots - roots.maxCoeff()).max(-40.0f) / 2).exp();
      roots /= std::sqrt(roots.square().sum());
      const auto own = signs.segment(starts[row], vocabulary);
      roots = roots * (roots * (own * roots).sum() - own);
    }
  });
}

}  // namespace

void to_random_gradient(const runtime::ModelSpec& spec, Tensor& logits, Random random,
                        ThreadPool& threads) {
  using runtime::Finish;
  if (!spec.encoder || spec.encoder->finish == Finish::kSoftmax)
    return for_softmax(logits, random, threads);
  const runtime::EncoderSpec& encoder = *spec.encoder;
  const int64_t width =
      encoder.kept_width != 0 ? std::min(encoder.kept_width, logits.columns()) : logits.columns();
  for (int64_t i = 0; i < logits.rows(); ++i) {
    Eigen::Map<Channels> row(logits.row(i), width);
    const Channels signs = random_signs(width, random);
    if (encoder.task == runtime::Task::kEmbed) {
      // A change along the embedding itself leaves its direction as it is.
      const float squares = std::max(row.square().sum(), 1e-24f);
      row = (signs - row * ((signs * row).sum() / squares)) / std::sqrt(squares);
    } else if (encoder.finish == Finish::kSigmoid) {
      row = signs / (2 * (row.abs().min(40.0f) / 2).cosh());  // The root of p (1 - p).
    } else {
      row = signs;
    }
    std::fill(logits.row(i) + width, logits.row(i) + logits.columns(), 0.0f);
  }
}

}  // namespace ingot::ptq
