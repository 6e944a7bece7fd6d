#include "ptq/evaluate.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <numeric>

#include "core/error.h"

namespace ingot::ptq {
namespace {

std::vector<int32_t> likeliest(const Tensor& logits, Backend& backend) {
  std::vector<int32_t> tokens(logits.rows());
  backend.choose_tokens(logits, {}, std::vector<double>(tokens.size()), tokens);
  return tokens;
}

class Tally {
 public:
  // `reference` may be no tensor.
  void add(const Tensor& logits, const Tensor& reference, std::span<const int32_t> targets,
           TrainingBackend& backend) {
    std::vector<float> losses(targets.size());
    backend.cross_entropy(logits, targets, {losses});
    surprise_ += std::accumulate(losses.begin(), losses.end(), 0.0);
    predictions_ += logits.rows();
    if (!std::isfinite(surprise_)) {
      fail(ErrorCode::kNumeric, "a model's logits are not finite; its weights may be damaged");
    }
    if (!reference) return;
    require(reference.shape() == logits.shape(),
            "the reference has a vocabulary of {}, and the model one of {}", reference.columns(),
            logits.columns());
    backend.kl_divergence(logits, reference, {losses});
    kl_ = std::accumulate(losses.begin(), losses.end(), kl_.value_or(0));
    const std::vector<int32_t> own = likeliest(logits, backend.forward());
    const std::vector<int32_t> wanted = likeliest(reference, backend.forward());
    for (size_t row = 0; row < own.size(); ++row) agreements_ += own[row] == wanted[row] ? 1 : 0;
  }

  Score score() const {
    const auto count = static_cast<double>(predictions_);
    Score result = {predictions_, std::exp(surprise_ / count)};
    if (kl_) {
      result.kl = *kl_ / count;
      result.top1_agreement = static_cast<double>(agreements_) / count;
    }
    return result;
  }

 private:
  int64_t predictions_ = 0;
  int64_t agreements_ = 0;
  double surprise_ = 0;
  std::optional<double> kl_;
};

}  // namespace

Predictor predictor_of(const runtime::Model& model, const runtime::SessionOptions& options) {
  return [session = std::make_shared<runtime::Session>(model, options)](auto window) {
    session->reset();
    return session->feed_all(window);
  };
}

Scores evaluate(std::span<const Predictor> models, const Predictor& reference,
                std::span<const int32_t> tokens, int64_t context, TrainingBackend& backend,
                const Progress& progress) {
  require(context >= 2, "a window needs at least 2 tokens, not {}", context);
  require(tokens.size() >= 2, "scoring needs at least 2 tokens, not {}", tokens.size());
  std::vector<Tally> tallies(models.size());
  Tally reference_tally;
  const int64_t total = std::ssize(tokens);
  for (int64_t first = 0; first + 1 < total; first += context) {
    const auto window = tokens.subspan(first, std::min(context, total - first));
    const auto targets = window.subspan(1);
    Tensor reference_logits;
    if (reference) {
      reference_logits = reference(window).slice_rows(0, std::ssize(targets));
      reference_tally.add(reference_logits, {}, targets, backend);
    }
    for (size_t i = 0; i < models.size(); ++i) {
      tallies[i].add(models[i](window).slice_rows(0, std::ssize(targets)), reference_logits,
                     targets, backend);
    }
    if (progress) progress(first + std::ssize(window), total);
  }
  Scores scores;
  for (const Tally& tally : tallies) scores.models.push_back(tally.score());
  if (reference) scores.reference = reference_tally.score();
  return scores;
}

}  // namespace ingot::ptq
