#include "qat/teacher.h"

#include <utility>

#include "core/quant/grids.h"

namespace ingot::qat {

void round_to_eight_bits(runtime::ModelData& model, const std::string& layer, ThreadPool& threads) {
  const bool is_tied = layer == runtime::kHeadName && model.info.spec.tied_head;
  Weight& weight = model.parameters.at((is_tied ? runtime::kEmbeddingName : layer) + ".weight");
  const Tensor values = *weight.dense();
  weight = PackedMatrix::quantize(values, grids::kQ8, threads);
  values.release_pages();
  model.activations[layer] = {grids::kBlockInt8};
}

runtime::Model in_eight_bits(runtime::ModelData model, ThreadPool& threads) {
  for (const runtime::LayerSpec& layer : runtime::layers_of(model.info.spec)) {
    if (layer.multiplies()) round_to_eight_bits(model, layer.name, threads);
  }
  return runtime::Model(std::move(model));
}

Teacher::Teacher(runtime::Model model, std::shared_ptr<Backend> backend, const Options& options)
    : TextSampler(std::move(model), std::move(backend), nullptr, options.chat_opening),
      predictor_(options.predicts_in_fixed_order && backend_->device() == nullptr
                     ? transformer_
                     : model_.transformer().on(backend_->device()).with_rounded_inputs()) {}

Teacher Teacher::quicker() const {
  return {
      in_eight_bits(model_.data(), backend_->threads()), backend_, {.chat_opening = chat_opening_}};
}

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

}  // namespace ingot::qat
