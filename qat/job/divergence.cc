#include "qat/job/divergence.h"

#include <cmath>
#include <numbers>

#include "core/cluster/exchange.h"

namespace ingot::qat {
namespace {

// A few answers could rightly lose a nat each, so the text has about this many targets.
constexpr int64_t kEnoughTargets = 256;
constexpr int64_t kMostBatches = 8;

// Text that is never trained on, since Adam's first steps overshoot on the batches that they
// follow.
std::vector<RaggedBatch> text_for_distillation(const TrainingInputs& inputs, const Run& run) {
  ptq::Passages passages = inputs.held_out.test.passages;
  if (passages.count == 0) {
    // Many short ones are written sooner.
    const int64_t length = std::min<int64_t>(run.context(), 32);
    passages = ptq::windows_of(inputs.teacher.held_out_text(ceil_div(kEnoughTargets, length),
                                                            length, run.seed(), *inputs.ranks),
                               length);
  }
  return own_batches(passages, kEnoughTargets, run, inputs);
}

// Text that is trained on, since overfitting may raise a held-out loss without any divergence.
std::vector<RaggedBatch> text_for_learning(const TrainingInputs& inputs, const Run& run,
                                           int64_t step) {
  // The batch that has just been read is at hand. Looking further ahead could mean writing text
  // twice.
  const int64_t first = (step + 1) * run.accumulate() - 1;
  const int64_t most = run.data() != 0 && run.own_text() == 0 ? kMostBatches : 1;
  const int64_t end = std::min(first + most, run.steps() * run.accumulate());
  std::vector<RaggedBatch> batches;
  int64_t targets = 0;
  for (int64_t index = first; index < end && sum_over(*inputs.ranks, targets) < kEnoughTargets;
       ++index) {
    for (RaggedBatch& batch : without_padding(inputs.batches(index), run.batch() * run.context())) {
      if (batch.teacher_states)
        inputs.teacher.read(batch);  // A copy, which lets the rest of its text go.
      targets += std::ssize(batch.targets);
      batches.push_back(std::move(batch));
    }
  }
  return batches;
}

}  // namespace

DivergenceCheck::DivergenceCheck(Trainer& trainer, const TrainingInputs& inputs, const Run& run)
    : trainer_(trainer),
      distils_(loss_of(run) == Loss::kKl),
      batches_(distils_ ? text_for_distillation(inputs, run)
                        : text_for_learning(inputs, run, trainer.steps_done())),
      first_step_(trainer.steps_done()),
      first_loss_(trainer.loss_on(batches_)) {}

std::optional<std::string> DivergenceCheck::complaint() {
  if (trainer_.steps_done() == first_step_) return std::nullopt;
  const double loss = trainer_.loss_on(batches_);
  // A KL may double, and gain a little besides, since it can start near 0. A perplexity may double.
  if (loss <= (distils_ ? 2 * first_loss_ + 0.2 : first_loss_ + std::numbers::ln2))
    return std::nullopt;
  if (!std::isfinite(loss))
    return format("after step {} the loss is not finite", trainer_.steps_done());
  return format(
      "the run has diverged: on the same text, its loss was {:.4f} at step {}, and is {:.4f} at "
      "step {}",
      first_loss_, first_step_, loss, trainer_.steps_done());
}

}  // namespace ingot::qat
