#include "qat/token_loss.h"

#include <algorithm>
#include <utility>

#include "core/autograd/ops.h"

namespace ingot::qat {
namespace {

// Each piece of the loss reads the whole head and writes its whole gradient. A device multiplies so
// fast that it needs longer pieces to make that worth while: their logits are as large as the head.
int64_t tokens_in_a_piece(Backend& backend, const runtime::ModelSpec& spec) {
  return backend.device() == nullptr ? kScoredAtOnce : std::max(kScoredAtOnce, spec.width);
}

// Without a teacher, it is cross-entropy.
double loss_of(Teacher* teacher, const RaggedBatch& batch, LanguageModel& model, Tape& tape,
               float weight, const Tape::Listener& on_complete) {
  const Tensor states = teacher != nullptr ? teacher->states_of(batch) : Tensor();
  const auto piece_loss = [&](Tape& on, const Variable& stream, int64_t first) {
    const int64_t count = stream.value().rows();
    const Variable logits = model.head(on, stream);
    if (teacher == nullptr)
      return ops::cross_entropy(on, logits, std::span(batch.targets).subspan(first, count));
    Tensor reference = on.allocate(logits.value().shape());
    teacher->logits_of(states.slice_rows(first, count), reference);
    return ops::kl_divergence(on, logits, reference);
  };
  return tape.backward_in_pieces(model.stream(tape, batch),
                                 tokens_in_a_piece(tape.backend().forward(), model.info().spec),
                                 piece_loss, weight, on_complete);
}

}  // namespace

MicroBatches TokenLoss::on(std::vector<RaggedBatch> batches) const {
  MicroBatches parts;
  for (RaggedBatch& batch : batches) {
    Teacher* own = !learns_data || batch.teacher_states ? teacher : nullptr;
    MicroBatch& part = parts.emplace_back(std::ssize(batch.inputs), std::ssize(batch.targets));
    part.loss = std::bind_front(loss_of, own, std::move(batch));
  }
  return parts;
}

}  // namespace ingot::qat
