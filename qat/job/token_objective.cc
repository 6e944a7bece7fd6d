#include "qat/job/token_objective.h"

#include <algorithm>
#include <vector>

#include "core/cluster/exchange.h"
#include "qat/checkpoint.h"
#include "qat/record_batches.h"
#include "qat/token_loss.h"

namespace ingot::qat {
namespace {

// A few answers could rightly lose a nat each, so the text has about this many targets.
constexpr int64_t kEnoughTargets = 256;
constexpr int64_t kMostBatches = 8;

// What follows the last step, the closing table above all, takes about as long as training on this
// many times the held-out text.
constexpr double kClosingCost = 3;

// This rank's share of the first passages that make up `wanted` tokens.
std::vector<RaggedBatch> own_batches(const ptq::Passages& passages, int64_t wanted, const Run& run,
                                     const TokenSources& sources) {
  std::vector<ptq::Passage> own;
  for (int64_t i = 0, tokens = 0; i < passages.count && tokens < wanted; ++i) {
    ptq::Passage passage = passages.at(i);
    tokens += std::ssize(passage.tokens);
    if (i % sources.ranks.size() == sources.ranks.rank()) own.push_back(std::move(passage));
  }
  std::vector<RaggedBatch> batches = without_padding(batch_of(own), run.batch() * run.context());
  for (RaggedBatch& batch : batches) {
    sources.job.stop_if_asked();
    if (loss_of(run) == Loss::kKl) sources.teacher.read(batch);
  }
  return batches;
}

// Text that is never trained on, since Adam's first steps overshoot on the batches that they
// follow.
std::vector<RaggedBatch> text_for_distillation(const TokenSources& sources, const Run& run) {
  ptq::Passages passages = sources.held_out.test.passages;
  if (passages.count == 0) {
    // Many short ones are written sooner.
    const int64_t length = std::min<int64_t>(run.context(), 32);
    passages = ptq::windows_of(sources.teacher.held_out_text(ceil_div(kEnoughTargets, length),
                                                             length, run.seed(), sources.ranks),
                               length);
  }
  return own_batches(passages, kEnoughTargets, run, sources);
}

// Text that is trained on, since overfitting may raise a held-out loss without any divergence.
std::vector<RaggedBatch> text_for_learning(const TokenSources& sources, const Run& run,
                                           int64_t step) {
  // The batch that has just been read is at hand. Looking further ahead could mean writing text
  // twice.
  const int64_t first = (step + 1) * run.accumulate() - 1;
  const int64_t most = run.data() != 0 && run.own_text() == 0 ? kMostBatches : 1;
  const int64_t end = std::clamp(run.steps() * run.accumulate(), first + 1, first + most);
  std::vector<RaggedBatch> batches;
  int64_t targets = 0;
  for (int64_t index = first; index < end && sum_over(sources.ranks, targets) < kEnoughTargets;
       ++index) {
    for (RaggedBatch& batch :
         without_padding(sources.batches(index), run.batch() * run.context())) {
      if (batch.teacher_states)
        sources.teacher.read(batch);  // A copy, which lets the rest of its text go.
      targets += std::ssize(batch.targets);
      batches.push_back(std::move(batch));
    }
  }
  return batches;
}

}  // namespace

Objective token_objective(const Run& run, const TokenSources& sources) {
  const bool distils = loss_of(run) == Loss::kKl;
  const TokenLoss loss = {distils || run.data() != 0 ? &sources.teacher : nullptr, !distils};
  Objective objective;
  objective.batches = [&, loss](int64_t number) {
    return loss.on(without_padding(sources.batches(number), run.batch() * run.context()));
  };
  objective.fixed_text = [&, loss, distils](int64_t step) {
    return loss.on(distils ? text_for_distillation(sources, run)
                           : text_for_learning(sources, run, step));
  };
  objective.closing_tokens = [&] { return sources.held_out.closing_tokens(kClosingCost); };
  if (sources.held_out.test.passages.count == 0) return objective;
  objective.validation = [&, loss] {
    return loss.on(own_batches(sources.held_out.test.passages, run.eval_tokens(), run, sources));
  };
  if (!distils) return objective;
  objective.is_further = [&](const runtime::Model& start, const runtime::Model& trained) {
    return is_further_than(start, trained, sources.teacher.model(), sources.held_out,
                           sources.backend);
  };
  return objective;
}

}  // namespace ingot::qat
