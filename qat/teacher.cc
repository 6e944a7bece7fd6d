#include "qat/teacher.h"

#include <algorithm>
#include <utility>

#include "core/error.h"
#include "runtime/model/health.h"

namespace ingot::qat {
namespace {

// Empty caches, each with the continuation that will fill it.
struct Sequences {
  Sequences(const runtime::Transformer& model, const std::vector<int64_t>& lengths, DType type) {
    caches.reserve(lengths.size());
    for (const int64_t length : lengths)
      continuations.push_back({&caches.emplace_back(model.make_cache(length, type))});
  }

  std::vector<runtime::KvCache> caches;
  std::vector<runtime::Continuation> continuations;
};

}  // namespace

Teacher::Teacher(runtime::Model model, std::shared_ptr<Backend> backend, const Options& options)
    : model_(std::move(model)),
      backend_(std::move(backend)),
      shard_(options.shard),
      chat_opening_(options.chat_opening),
      writer_(model_.transformer_for(shard_).on(backend_->device())),
      predictor_(writer_.with_rounded_inputs()),
      // Half the memory of f32, for an error far below that of any scheme.
      kv_type_(runtime::fits_f16_cache(model_.data()) ? DType::kF16 : DType::kF32) {
  if (backend_->device() != nullptr) return;
  writer_ = writer_.in_fixed_order();
  if (options.predicts_in_fixed_order) predictor_ = writer_;
}

Batch Teacher::write(int64_t sequences, int64_t length, Random random, const Progress& progress,
                     const std::function<bool(int64_t)>& wanted) {
  const runtime::ModelSpec& spec = model_.spec();
  const int32_t start = model_.data().info.generation.start_token.value_or(-1);
  // An embedding may have spare rows that no text uses.
  const int64_t usable = model_.has_tokenizer()
                             ? std::min<int64_t>(model_.tokenizer().size(), spec.vocabulary)
                             : spec.vocabulary;
  std::vector<int32_t> newest;
  std::vector<Random> streams;
  std::vector<bool> is_chat;
  // An opening that leaves little room would make the sequences all alike.
  const bool has_chats = !chat_opening_.empty() && std::ssize(chat_opening_) <= length / 2;
  for (int64_t i = 0; i < sequences; ++i) {
    const bool from_start = i % 4 == 3 && start >= 0 && start < usable;
    const int32_t first = from_start ? start : static_cast<int32_t>(random.below(usable));
    const Random stream(random.bits());
    if (wanted && !wanted(i)) continue;
    is_chat.push_back(has_chats && i % 2 == 1);
    newest.push_back(is_chat.back() ? chat_opening_.front() : first);
    streams.push_back(stream);
  }
  sequences = std::ssize(newest);
  if (sequences == 0) return {length};
  Sequences open(writer_, std::vector(sequences, length), kv_type_);
  for (int64_t i = 0; i < sequences; ++i) open.continuations[i].tokens = {&newest[i], 1};

  Batch batch = {length, std::vector<int32_t>(sequences * length),
                 std::vector<int32_t>(sequences * length),
                 shard_ ? Tensor() : Tensor::empty(DType::kF32, {sequences * length, spec.width})};
  Tensor logits = Tensor::empty(DType::kF32, {sequences, spec.vocabulary}, backend_->device());
  std::vector<double> draws(sequences);
  std::vector<int32_t> chosen(sequences);
  for (int64_t position = 0; position < length; ++position) {
    std::ranges::transform(streams, draws.begin(), &Random::uniform);
    Tensor states;
    backend_->run_together([&] {
      states = writer_.states(*backend_, open.continuations, workspace_);
      writer_.logits(*backend_, states, logits);
      if (writer_.has_head()) backend_->choose_tokens(logits, {.temperature = 1}, draws, chosen);
    });
    writer_.announce(chosen);
    states = states.on_host();
    for (int64_t i = 0; i < sequences; ++i) {
      const int64_t at = i * length + position;
      if (!shard_) std::copy_n(states.row(i), spec.width, batch.teacher_states.row(at));
      if (is_chat[i] && position + 1 < std::ssize(chat_opening_))
        chosen[i] = chat_opening_[position + 1];
      batch.inputs[at] = newest[i];
      batch.targets[at] = newest[i] = chosen[i];
    }
    if (progress) progress(position + 1, length);
  }
  return batch;
}

Tensor Teacher::states_of(const RaggedBatch& batch) {
  require(!shard_, "a teacher that is split among ranks only writes");
  if (batch.teacher_states) return batch.teacher_states;
  Sequences open(predictor_, batch.lengths, kv_type_);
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
