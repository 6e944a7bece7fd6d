#include "ptq/evaluate.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <numeric>

#include "core/arithmetic.h"
#include "core/cluster/exchange.h"
#include "core/error.h"
#include "core/quant/quantizer.h"
#include "runtime/model/health.h"

namespace ingot::ptq {
namespace {

std::vector<int32_t> likeliest(const Tensor& logits, Backend& backend) {
  std::vector<int32_t> tokens(logits.rows());
  backend.choose_tokens(logits, {}, std::vector<double>(tokens.size()), tokens);
  return tokens;
}

// Sums over the predictions of one passage, or of several.
struct Tally {
  int64_t predictions = 0;
  int64_t agreements = 0;
  double surprise = 0;
  double kl = 0;

  void add(const Tally& more) {
    predictions += more.predictions;
    agreements += more.agreements;
    surprise += more.surprise;
    kl += more.kl;
  }

  Score score(bool has_reference) const {
    const auto count = static_cast<double>(predictions);
    Score result = {predictions, std::exp(surprise / count)};
    if (has_reference) {
      result.kl = kl / count;
      result.top1_agreement = static_cast<double>(agreements) / count;
    }
    return result;
  }
};

// `reference` may be no tensor.
Tally tally_of(const Tensor& logits, const Tensor& reference, std::span<const int32_t> targets,
               TrainingBackend& backend) {
  Tally tally = {std::ssize(targets)};
  std::vector<float> losses(targets.size());
  backend.cross_entropy(logits, targets, {losses});
  tally.surprise = std::accumulate(losses.begin(), losses.end(), 0.0);
  if (!std::isfinite(tally.surprise))
    fail(ErrorCode::kNumeric, "a model's logits are not finite; its weights may be damaged");
  if (!reference) return tally;
  require(reference.shape() == logits.shape(),
          "the reference has a vocabulary of {}, and the model one of {}", reference.columns(),
          logits.columns());
  backend.kl_divergence(logits, reference, {losses});
  tally.kl = std::accumulate(losses.begin(), losses.end(), 0.0);
  const std::vector<int32_t> own = likeliest(logits, backend.forward());
  const std::vector<int32_t> wanted = likeliest(reference, backend.forward());
  for (size_t row = 0; row < own.size(); ++row) tally.agreements += own[row] == wanted[row] ? 1 : 0;
  return tally;
}

// What predicts a passage's scored tokens.
class ScoredRows {
 public:
  explicit ScoredRows(const Passage& passage) : tokens_(passage.tokens) {
    for (int64_t i = 1; i < std::ssize(tokens_); ++i) {
      if (!passage.is_scored.at(i)) continue;
      if (rows_.empty()) first_row_ = i - 1;
      rows_.push_back(static_cast<int32_t>(i - 1 - first_row_));
      targets_.push_back(tokens_[i]);
    }
    require(!rows_.empty(), "a passage has no token to score");
  }

  std::span<const int32_t> targets() const { return targets_; }

  // [targets, vocabulary], or no tensor.
  Tensor logits(const Predictor& predictor, Backend& backend) const {
    Tensor all = predictor(tokens_.first(first_row_ + rows_.back() + 1), first_row_);
    if (!all || all.rows() == std::ssize(rows_)) return all;
    Tensor scored = Tensor::empty(DType::kF32, {std::ssize(rows_), all.columns()}, all.device());
    backend.embed(all, rows_, scored);
    return scored;
  }

 private:
  std::span<const int32_t> tokens_;
  int64_t first_row_ = 0;
  std::vector<int32_t> rows_;  // Counted from first_row_.
  std::vector<int32_t> targets_;
};

}  // namespace

Predictor predictor_of(const runtime::Model& model, const runtime::SessionOptions& options) {
  return [session = std::make_shared<runtime::Session>(model, options)](auto window,
                                                                        int64_t first_row) {
    session->reset();
    if (first_row > 0) session->feed(window.first(first_row));
    Tensor logits = session->feed_all(window.subspan(first_row));
    // What is not finite in the cache reaches every later row, so the last one shows it.
    if (logits && !std::isfinite(largest_magnitude(
                      logits.slice_rows(logits.rows() - 1, 1).on_host().values())))
      runtime::fail_on_logits_of(session->model().data());
    return logits;
  };
}

Passages windows_of(std::vector<int32_t> text, int64_t length) {
  require(length >= 2, "a window needs at least 2 tokens, not {}", length);
  const int64_t size = std::ssize(text);
  return {ceil_div(std::max<int64_t>(size - 1, 0), length),
          [=, text = std::move(text)](int64_t index) {
            const auto first = text.begin() + index * length;
            Passage passage = {{first, first + std::min(length, size - index * length)}};
            passage.is_scored.resize(passage.tokens.size(), true);
            passage.is_scored[0] = false;
            return passage;
          }};
}

Scores evaluate(std::span<const Predictor> models, const Predictor& reference,
                std::span<const int32_t> tokens, int64_t context, TrainingBackend& backend,
                const Progress& progress, const Mesh& mesh) {
  return evaluate(models, reference, windows_of({tokens.begin(), tokens.end()}, context), backend,
                  progress, mesh);
}

Scores evaluate(std::span<const Predictor> models, const Predictor& reference,
                const Passages& passages, TrainingBackend& backend, const Progress& progress,
                const Mesh& mesh) {
  require(passages.count > 0, "scoring needs at least 2 tokens");
  const int64_t replicas = mesh.replicas->size();
  // Of each passage in turn: one for each model, and then the reference's.
  std::vector<Tally> own;
  for (int64_t index = mesh.replicas->rank(); index < passages.count; index += replicas) {
    const Passage passage = passages.at(index);
    const ScoredRows rows(passage);
    const auto tally = [&](const Tensor& logits, const Tensor& wanted) {
      if (mesh.own_replica->rank() != 0) return;
      own.push_back(logits ? tally_of(logits, wanted, rows.targets(), backend) : Tally());
    };
    const Tensor wanted = reference ? rows.logits(reference, backend.forward()) : Tensor();
    for (const Predictor& model : models) tally(rows.logits(model, backend.forward()), wanted);
    tally(wanted, {});
    if (progress) progress(std::min(index + replicas, passages.count), passages.count);
  }

  // In the order of the passages, so that the sums do not depend on the ranks.
  const std::vector<std::vector<Tally>> all = gather_values<Tally>(*mesh.all, own);
  std::vector<Tally> sums(models.size() + 1);
  for (int64_t index = 0; index < passages.count; ++index) {
    const std::vector<Tally>& scorer = all[index % replicas * mesh.own_replica->size()];
    for (size_t i = 0; i < sums.size(); ++i)
      sums[i].add(scorer.at(index / replicas * sums.size() + i));
  }
  Scores scores;
  for (size_t i = 0; i < models.size(); ++i)
    scores.models.push_back(sums[i].score(static_cast<bool>(reference)));
  if (reference) scores.reference = sums.back().score(false);
  return scores;
}

}  // namespace ingot::ptq
