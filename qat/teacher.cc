#include "qat/teacher.h"

#include <utility>

namespace ingot::qat {

Teacher::Teacher(runtime::Model model, std::shared_ptr<Backend> backend, const Options& options)
    : TextSampler(std::move(model), std::move(backend), nullptr, options.chat_opening),
      predictor_(options.predicts_in_fixed_order && backend_->device() == nullptr
                     ? transformer_
                     : model_.transformer().on(backend_->device()).with_rounded_inputs()) {}

Tensor Teacher::states_of(const RaggedBatch& batch) {
  if (batch.teacher_states) return batch.teacher_states;
  Sequences open = open_sequences(batch.lengths);
  std::span<const int32_t> rest = batch.inputs;
  for (size_t i = 0; i < batch.lengths.size(); ++i) {
    open.continuations[i].tokens = rest.first(batch.lengths[i]);
    rest = rest.subspan(batch.lengths[i]);
  }
  const Tensor& all = predictor_.states(*backend_, open.continuations, workspace_);
  if (batch.scored_rows.size() == batch.inputs.size()) return all;
  Tensor scored =
      Tensor::empty(DType::kF32, {std::ssize(batch.scored_rows), all.columns()}, all.device());
  backend_->embed(all, batch.scored_rows, scored);
  return scored;
}

void Teacher::read(RaggedBatch& batch) {
  batch.teacher_states = states_of(batch).on_host().clone();
}

void Teacher::predict(const RaggedBatch& batch, Tensor& logits) {
  predictor_.logits(*backend_, states_of(batch), logits);
}

}  // namespace ingot::qat
