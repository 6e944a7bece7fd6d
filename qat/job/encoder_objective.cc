#include "qat/job/encoder_objective.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ptq/evaluate_encoder.h"
#include "ptq/made_up_text.h"
#include "qat/batches.h"
#include "qat/checkpoint.h"

namespace ingot::qat {
namespace {

using Chosen = std::vector<const ptq::Example*>;

// Scoring a token in float and in three quantized models takes as long as training on this many.
constexpr double kEncoderClosingCost = 2;
// The examples that tell whether a run has diverged, and whether it has gained on its start.
constexpr int64_t kFixedExamples = 128;
constexpr size_t kComparedExamples = 1024;
// Of Random. Each epoch and each made-up batch has one of its own.
constexpr uint64_t kFirstEpochStream = uint64_t{1} << 32;
constexpr uint64_t kFirstMadeUpStream = uint64_t{1} << 48;

// The ranks are dealt a batch's examples in turn, or if the loss couples those, whole batches.
MicroBatches own_share(const EncoderLoss& loss, const Chosen& batch, int64_t number,
                       const Communicator& ranks) {
  Chosen own;
  for (int64_t i = 0; i < std::ssize(batch); ++i) {
    if ((loss.couples_examples() ? number : i) % ranks.size() == ranks.rank())
      own.push_back(batch[i]);
  }
  return loss.on(own);
}

// The first `count` of the examples, in the run's batches.
MicroBatches first_of(std::span<const ptq::Example> examples, int64_t count,
                      const EncoderLoss& loss, const Run& run, const Communicator& ranks) {
  MicroBatches all;
  count = std::min(count, std::ssize(examples));
  for (int64_t first = 0; first < count; first += run.batch()) {
    Chosen batch;
    for (int64_t i = first; i < std::min(count, first + run.batch()); ++i)
      batch.push_back(&examples[i]);
    std::ranges::move(own_share(loss, batch, first / run.batch(), ranks), std::back_inserter(all));
  }
  return all;
}

// A batch follows from the seed and its number alone.
class Batches {
 public:
  Batches(const Run& run, const EncoderSources& sources)
      : run_(run),
        sources_(sources),
        own_share_(sources.data.trained == 0 ? 1 : run.own_text()),
        order_(sources.data.trained) {
    if (own_share_ > 0) writer_.emplace(sources.reader.encoder().model());
  }

  MicroBatches operator()(int64_t number) {
    const int64_t made_up_before = count_of_second(number, own_share_);
    std::vector<ptq::Example> made_up;
    Chosen batch;
    if (writer_ && count_of_second(number + 1, own_share_) > made_up_before) {
      Random random(run_.seed(), kFirstMadeUpStream + made_up_before);
      made_up.resize(run_.batch());
      for (ptq::Example& example : made_up) batch.push_back(&(example = writer_->example(random)));
    } else {
      const int64_t size = std::min(run_.batch(), std::ssize(order_));
      for (int64_t i = 0; i < size; ++i) batch.push_back(&at((number - made_up_before) * size + i));
    }
    return own_share(sources_.loss, batch, number, sources_.ranks);
  }

 private:
  // In a new order on each pass.
  const ptq::Example& at(int64_t place) {
    if (const int64_t epoch = place / std::ssize(order_); std::exchange(epoch_, epoch) != epoch) {
      std::iota(order_.begin(), order_.end(), 0);
      Random(run_.seed(), kFirstEpochStream + epoch).shuffle(order_);
    }
    return sources_.data.training()[order_[place % std::ssize(order_)]];
  }

  const Run& run_;
  const EncoderSources& sources_;
  double own_share_;
  std::optional<ptq::MadeUpText> writer_;
  std::vector<int64_t> order_;  // Of that epoch.
  int64_t epoch_ = -1;
};

}  // namespace

Objective encoder_objective(const Run& run, const EncoderSources& sources) {
  const EncoderData& data = sources.data;
  const std::span<const ptq::Example> held_out = data.held_out();
  const bool distils = loss_of(run) == Loss::kKl;
  Objective objective = {Batches(run, sources)};
  // Overfitting may raise a held-out loss without any divergence, but no distance to a teacher.
  objective.fixed_text = [&, held_out, distils](int64_t /*step*/) {
    if (distils && !held_out.empty())
      return first_of(held_out, kFixedExamples, sources.held_out_loss, run, sources.ranks);
    return data.trained > 0
               ? first_of(data.training(), kFixedExamples, sources.loss, run, sources.ranks)
               : Batches(run, sources)(0);
  };
  objective.closing_tokens = [&, held_out] {
    return kEncoderClosingCost * data.mean_tokens * static_cast<double>(held_out.size());
  };
  if (held_out.empty()) return objective;
  objective.validation = [&, held_out] {
    const double count = std::ceil(static_cast<double>(run.eval_tokens()) / data.mean_tokens);
    return first_of(held_out, std::llround(count), sources.held_out_loss, run, sources.ranks);
  };
  if (!distils) return objective;
  objective.is_further = [&, held_out](const runtime::Model& start, const runtime::Model& trained) {
    const std::vector<ptq::EncoderScore> scores =
        ptq::evaluate_encoders({{runtime::Encoder(start, {sources.backend}),
                                 runtime::Encoder(trained, {sources.backend})}},
                               &sources.reader.encoder(), sources.reader,
                               held_out.first(std::min(kComparedExamples, held_out.size())));
    return !(scores[1].distance.value_or(NAN) <= scores[0].distance.value_or(NAN));
  };
  return objective;
}

}  // namespace ingot::qat
