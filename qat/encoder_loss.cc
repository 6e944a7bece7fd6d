#include "qat/encoder_loss.h"

#include <algorithm>

#include <map>
#include <numeric>
#include <utility>

#include "core/autograd/encoder_ops.h"
#include "core/autograd/ops.h"
#include "core/error.h"

namespace ingot::qat {
namespace {

using ptq::Goal;
using runtime::Finish;
using runtime::Task;

// sentence-transformers' factor for cosines, in both of its losses.
constexpr float kCosineScale = 20;

// Makes squared_error() the mean over texts, and over each one's rows, of half an error's square
// over its target's. For a small error across the target, that is 1 - their cosine.
std::vector<float> relative_weights(const Tensor& targets, std::span<const int64_t> lengths) {
  std::vector<float> weights;
  for (const int64_t length : lengths) {
    for (int64_t i = 0; i < length; ++i) {
      const float* row = targets.row(std::ssize(weights));
      const double squares = std::inner_product(row, row + targets.columns(), row, 1e-12);
      weights.push_back(
          static_cast<float>(0.5 / squares / static_cast<double>(length * std::ssize(lengths))));
    }
  }
  return weights;
}

Variable mean_squared_error(Tape& tape, const Variable& logits, const Tensor& targets) {
  return ops::squared_error(tape, logits, targets,
                            std::vector(targets.rows(), 1 / static_cast<float>(targets.size())));
}

// For each text, the place of the first that has its tokens.
std::vector<int64_t> identities_of(const runtime::TextBatch& texts) {
  std::map<std::vector<int32_t>, int64_t> firsts;
  std::vector<int64_t> identities;
  for (auto first = texts.tokens.begin(); const int64_t length : texts.lengths) {
    identities.push_back(
        firsts.try_emplace({first, first + length}, std::ssize(identities)).first->second);
    first += length;
  }
  return identities;
}

}  // namespace

EncoderLoss::EncoderLoss(ptq::EncoderTask task, std::optional<runtime::Encoder> teacher)
    : task_(std::move(task)), teacher_(std::move(teacher)) {
  require(teacher_ || task_.goal() != Goal::kNone, "a loss needs a teacher or a goal");
}

Variable EncoderLoss::kept(Tape& tape, const Variable& logits) const {
  const int64_t width = task_.encoder().width();
  const int64_t whole = logits.value().columns();
  return width == whole ? logits : ops::slice(tape, logits, {0, width, whole});
}

Variable EncoderLoss::distilling(Tape& tape, const ptq::TapedModel::Encoded& own,
                                 const runtime::TextBatch& texts) const {
  const runtime::EncoderSpec& spec = task_.encoder().spec();
  runtime::Workspace workspace;
  Tensor states;
  Variable wanted = kept(tape, Variable(teacher_.value().logits(texts, workspace, &states)));
  Variable logits = kept(tape, own.logits);
  Variable loss;
  if (spec.task == Task::kEmbed) {
    if (spec.finish == Finish::kUnitLength) {
      wanted = ops::unit_rows(tape, wanted);
      logits = ops::unit_rows(tape, logits);
    }
    loss = ops::squared_error(
        tape, logits, wanted.value(),
        relative_weights(wanted.value(), std::vector<int64_t>(texts.lengths.size(), 1)));
  } else if (spec.finish == Finish::kSoftmax) {
    loss = ops::kl_divergence(tape, logits, wanted.value());
  } else if (spec.finish == Finish::kSigmoid) {
    runtime::finish(Finish::kSigmoid, tape.backend().forward(), wanted.mutable_value());
    loss = ops::sigmoid_divergence(tape, logits, wanted.value());
  } else {
    loss = mean_squared_error(tape, logits, wanted.value());
  }
  // A text's logits may be one number, and its tokens' states are thousands to learn from.
  return ops::add(
      tape, loss,
      ops::squared_error(tape, own.states, states, relative_weights(states, texts.lengths)));
}

Variable EncoderLoss::learning(Tape& tape, const Variable& logits, const ptq::ExampleBatch& batch,
                               int64_t examples) const {
  const Goal goal = task_.goal();
  if (goal == Goal::kClass || goal == Goal::kTags)
    return ops::cross_entropy(tape, logits, batch.classes);
  if (task_.couples_examples()) {
    const Variable units = ops::unit_rows(tape, kept(tape, logits));
    return goal == Goal::kSimilarity
               ? ops::cosine_ranking(tape, units, batch.values, kCosineScale)
               : ops::contrastive(tape, units, units.value().rows() / examples,
                                  identities_of(batch.texts), kCosineScale);
  }
  const Tensor targets = Tensor::from<float>(batch.values, logits.value().shape());
  return goal == Goal::kValue ? mean_squared_error(tape, logits, targets)
                              : ops::sigmoid_divergence(tape, logits, targets);
}

MicroBatches EncoderLoss::on(std::span<const ptq::Example* const> examples) const {
  MicroBatches parts;
  while (!examples.empty()) {
    ptq::ExampleBatch batch;
    int64_t count = 0;
    while (count < std::ssize(examples) &&
           (couples_examples() || std::ssize(batch.texts.tokens) < kEncoderPassTokens))
      task_.add(*examples[count++], batch);
    examples = examples.subspan(count);
    const int64_t tokens = std::ssize(batch.texts.tokens);
    const int64_t targets = !teacher_ && task_.goal() == Goal::kTags
                                ? tokens - std::ranges::count(batch.classes, kIgnoredTarget)
                                : count;
    parts.push_back(
        {tokens, targets,
         [this, count, batch = std::move(batch)](LanguageModel& model, Tape& tape, float weight,
                                                 const Tape::Listener& on_complete) {
           const ptq::TapedModel::Encoded own = model.encode(tape, batch.texts);
           const Variable loss = teacher_ ? distilling(tape, own, batch.texts)
                                          : learning(tape, own.logits, batch, count);
           if (tape.tracks(loss)) tape.backward(loss, weight, on_complete);
           return double{loss.value().data()[0]};
         }});
  }
  return parts;
}

}  // namespace ingot::qat
