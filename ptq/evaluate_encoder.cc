#include "ptq/evaluate_encoder.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/autograd/training_backend.h"
#include "ptq/measures.h"

namespace ingot::ptq {
namespace {

using Row = std::span<const float>;
using report::Figure;
using runtime::Finish;

constexpr int64_t kTokensAtOnce = 256;
// An anchor's positive is looked for among those of this many examples, and their negatives.
constexpr size_t kRetrievalPool = 1000;

double cosine(Row first, Row second) {
  const auto dot = [](Row x, Row y) {
    return std::inner_product(x.begin(), x.end(), y.begin(), 0.0);
  };
  const double lengths = std::sqrt(dot(first, first) * dot(second, second));
  return lengths > 0 ? dot(first, second) / lengths : 0;
}

int64_t best_of(Row row) { return std::ranges::max_element(row) - row.begin(); }

// Between the softmaxes of two rows.
double kl_between(Row reference, Row logits) {
  const auto log_sum = [](Row row) {
    const double largest = std::ranges::max(row);
    double sum = 0;
    for (const float logit : row) sum += std::exp(logit - largest);
    return largest + std::log(sum);
  };
  const double ours = log_sum(logits);
  const double theirs = log_sum(reference);
  double kl = 0;
  for (size_t i = 0; i < logits.size(); ++i)
    kl += std::exp(reference[i] - theirs) * ((reference[i] - theirs) - (logits[i] - ours));
  return kl;
}

// Sums how far one model's logits are from the reference's.
class Distance {
 public:
  explicit Distance(const runtime::EncoderSpec& spec) : spec_(spec) {}

  void add(Row logits, Row reference) {
    const double distance = between(logits, reference);
    sum_ += distance;
    most_ = std::max(most_, distance);
    agreeing_ += best_of(logits) == best_of(reference) ? 1 : 0;
    ++rows_;
  }

  void finish(EncoderScore& score) const {
    const double mean = score.distance.emplace(sum_ / rows_);
    if (spec_.task == runtime::Task::kEmbed) {
      score.figures.insert(score.figures.end(), {{"cosine", "cosine", 1 - mean},
                                                 {"least_cosine", "least cosine", 1 - most_}});
      return;
    }
    score.figures.push_back(spec_.finish == Finish::kNone
                                ? Figure{"squared_error", "squared error", mean}
                                : Figure{"kl", "KL", mean});
    if (spec_.finish == Finish::kSoftmax)
      score.figures.push_back({"top1_agreement", "same label", agreeing_ / rows_, true});
  }

 private:
  double between(Row logits, Row reference) const {
    if (spec_.task == runtime::Task::kEmbed) return 1 - cosine(logits, reference);
    if (spec_.finish == Finish::kSoftmax) return kl_between(reference, logits);
    double sum = 0;
    for (size_t i = 0; i < logits.size(); ++i) {
      // A sigmoid is the softmax of its logit and a zero.
      sum += spec_.finish == Finish::kSigmoid ? kl_between({{reference[i], 0}}, {{logits[i], 0}})
                                              : std::pow(logits[i] - reference[i], 2);
    }
    return sum / static_cast<double>(logits.size());
  }

  const runtime::EncoderSpec& spec_;
  double sum_ = 0;
  double most_ = 0;
  double agreeing_ = 0;
  double rows_ = 0;
};

// Gathers what one model's measure of the task is made of.
class Measure {
 public:
  explicit Measure(const EncoderTask& task) : task_(task), width_(task.encoder().width()) {}

  // The examples outlive it.
  void add(std::span<const Example> examples, const ExampleBatch& batch, const Tensor& logits) {
    const auto row = [&](int64_t i) { return Row(logits.row(i), width_); };
    switch (task_.goal()) {
      case Goal::kNone:
        return;
      case Goal::kClass:
        for (int64_t i = 0; i < logits.rows(); ++i)
          count(true, true, best_of(row(i)) == batch.classes[i]);
        return;
      case Goal::kLabelSet:
        for (int64_t i = 0; const float logit : logits.values()) {
          const bool is_wanted = batch.values[i++] == 1;
          count(logit > 0, is_wanted, logit > 0 && is_wanted);
        }
        return;
      case Goal::kChance:
      case Goal::kValue:
        scores_.insert(scores_.end(), logits.values().begin(), logits.values().end());
        break;
      case Goal::kSimilarity:
        for (int64_t i = 0; i < logits.rows(); i += 2)
          scores_.push_back(static_cast<float>(cosine(row(i), row(i + 1))));
        break;
      case Goal::kTags:
        return add_spans(examples, batch, logits);
      case Goal::kRetrieval:
        for (int64_t i = 0; const Example& example : examples) {
          Pooled& pooled = pool_.emplace_back(&example);
          for (; pooled.rows.size() < example.texts.size(); ++i)
            pooled.rows.emplace_back(row(i).begin(), row(i).end());
          if (pool_.size() == kRetrievalPool) rank_pool();
        }
        return;
    }
    targets_.insert(targets_.end(), batch.values.begin(), batch.values.end());
  }

  void finish(EncoderScore& score) {
    rank_pool();
    if (task_.goal() == Goal::kNone) return;
    if (const Figure own = figure(); !std::isnan(own.value)) {
      score.measure = own.value;
      score.figures.push_back(own);
    }
  }

 private:
  struct Pooled {
    const Example* example;
    std::vector<std::vector<float>> rows;  // For each of its texts.
  };

  void count(bool is_predicted, bool is_wanted, bool is_right) {
    matches_.predicted += is_predicted ? 1 : 0;
    matches_.wanted += is_wanted ? 1 : 0;
    matches_.right += is_right ? 1 : 0;
  }

  // The wanted spans are those that the right label for each token would give.
  void add_spans(std::span<const Example> examples, const ExampleBatch& batch,
                 const Tensor& logits) {
    const runtime::Encoder& encoder = task_.encoder();
    for (int64_t i = 0, first = encoder.opening_size(); i < std::ssize(examples);
         first += batch.texts.lengths[i++]) {
      const int64_t tokens = std::ssize(batch.places[i]);
      Tensor right = Tensor::zeros(DType::kF32, {tokens, width_});
      for (int64_t token = 0; token < tokens; ++token)
        right.row(token)[batch.classes[first + token]] = 1;
      const auto spans = [&](const Tensor& scores) {
        return runtime::spans_of(examples[i].texts.front(), batch.places[i], scores,
                                 encoder.spec().labels);
      };
      const std::vector<runtime::Span> wanted = spans(right);
      matches_.wanted += std::ssize(wanted);
      for (const runtime::Span& span : spans(logits.slice_rows(first, tokens))) {
        count(true, false, std::ranges::any_of(wanted, [&](const runtime::Span& other) {
                return other.bytes.begin == span.bytes.begin && other.bytes.end == span.bytes.end &&
                       other.label == span.label;
              }));
      }
    }
  }

  // A copy of the anchor or of its positive is no rival, nor is the positive of the same anchor.
  void rank_pool() {
    for (const auto& [example, rows] : pool_) {
      const double own = cosine(rows[0], rows[1]);
      double rank = 1;
      for (const Pooled& other : pool_) {
        const std::vector<std::string>& texts = other.example->texts;
        for (size_t i = texts[0] == example->texts[0] ? 2 : 1; i < texts.size(); ++i) {
          if (texts[i] != example->texts[0] && texts[i] != example->texts[1] &&
              cosine(rows[0], other.rows[i]) >= own)
            ++rank;
        }
      }
      scores_.push_back(static_cast<float>(1 / rank));
    }
    pool_.clear();
  }

  Figure figure() const {
    const Goal goal = task_.goal();
    // With one label predicted and one wanted for each text, F1 is the share that is right.
    if (goal == Goal::kClass) return {"accuracy", "accuracy", matches_.f1(), true};
    if (goal == Goal::kLabelSet || goal == Goal::kTags) return {"f1", "F1", matches_.f1(), true};
    if (goal == Goal::kRetrieval)
      return {"mrr", "MRR",
              std::accumulate(scores_.begin(), scores_.end(), 0.0) /
                  static_cast<double>(scores_.size()),
              true};
    if (std::ranges::all_of(targets_, [](float target) { return target == 0 || target == 1; }))
      return {"auc", "AUC", area_under_roc(scores_, targets_), true};
    return {"spearman", "Spearman", spearman_correlation(scores_, targets_), true};
  }

  const EncoderTask& task_;
  int64_t width_;
  Matches matches_;
  std::vector<float> scores_;
  std::vector<float> targets_;
  std::vector<Pooled> pool_;
};

}  // namespace

std::vector<EncoderScore> evaluate_encoders(std::span<const runtime::Encoder> models,
                                            const runtime::Encoder* reference,
                                            const EncoderTask& task,
                                            std::span<const Example> examples,
                                            const Progress& progress) {
  require(!examples.empty(), "there is no example to score");
  std::vector measures(models.size(), Measure(task));
  std::vector distances(models.size(), Distance(task.encoder().spec()));
  const int64_t width = task.encoder().width();
  runtime::Workspace workspace;
  for (size_t first = 0, end = 0; first < examples.size(); first = end) {
    if (progress) progress(static_cast<int64_t>(first), std::ssize(examples));
    ExampleBatch batch;
    while (end < examples.size() && std::ssize(batch.texts.tokens) < kTokensAtOnce)
      task.add(examples[end++], batch);
    const Tensor exact =
        reference != nullptr ? reference->logits(batch.texts, workspace).clone() : Tensor();
    for (size_t i = 0; i < models.size(); ++i) {
      const Tensor logits =
          &models[i] == reference ? exact : models[i].logits(batch.texts, workspace);
      measures[i].add(examples.subspan(first, end - first), batch, logits);
      for (int64_t row = 0; exact && row < exact.rows(); ++row)
        distances[i].add(Row(logits.row(row), width), Row(exact.row(row), width));
    }
  }
  std::vector<EncoderScore> scores(models.size());
  for (size_t i = 0; i < models.size(); ++i) {
    measures[i].finish(scores[i]);
    if (reference != nullptr) distances[i].finish(scores[i]);
  }
  return scores;
}

}  // namespace ingot::ptq
