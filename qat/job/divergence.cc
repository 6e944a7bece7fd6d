#include "qat/job/divergence.h"

#include <cmath>
#include <numbers>

#include <utility>

namespace ingot::qat {
DivergenceCheck::DivergenceCheck(Trainer& trainer, MicroBatches fixed_text, Loss loss)
    : trainer_(trainer),
      distils_(loss == Loss::kKl),
      batches_(std::move(fixed_text)),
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
