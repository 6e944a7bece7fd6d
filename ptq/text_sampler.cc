#include "ptq/text_sampler.h"

#include <algorithm>
#include <utility>

#include "core/arithmetic.h"
#include "core/cluster/exchange.h"
#include "core/error.h"
#include "runtime/model/health.h"

namespace ingot::ptq {
namespace {

// Training's random streams count up from 0, and held-out ones from here.
constexpr uint64_t kHeldOutStream = uint64_t{1} << 63;

}  // namespace

TextSampler::TextSampler(runtime::Model model, std::shared_ptr<Backend> backend,
                         const std::shared_ptr<runtime::Shard>& shard,
                         std::vector<int32_t> chat_opening)
    : model_(std::move(model)),
      backend_(std::move(backend)),
      transformer_(model_.transformer_for(shard).on(backend_->device())),
      chat_opening_(std::move(chat_opening)),
      is_split_(shard != nullptr),
      // Half the memory of f32, for an error far below that of any scheme.
      kv_type_(runtime::fits_f16_cache(model_.data()) ? DType::kF16 : DType::kF32) {
  if (backend_->device() == nullptr) transformer_ = transformer_.in_fixed_order();
}

TextSampler::Sequences TextSampler::open_sequences(const std::vector<int64_t>& lengths) const {
  Sequences open;
  open.caches.reserve(lengths.size());
  for (const int64_t length : lengths)
    open.continuations.push_back(
        {&open.caches.emplace_back(transformer_.make_cache(length, kv_type_))});
  return open;
}

SampledText TextSampler::write(int64_t sequences, int64_t length, Random random,
                               const Progress& progress,
                               const std::function<bool(int64_t)>& wanted) {
  const runtime::ModelSpec& spec = model_.spec();
  const int32_t start = model_.data().info.generation.start_token.value_or(-1);
  // An embedding may have spare rows that no text uses.
  const int64_t usable = model_.has_tokenizer()
                             ? std::min<int64_t>(model_.tokenizer().size(), spec.vocabulary)
                             : spec.vocabulary;
  const bool is_usable = start >= 0 && start < usable;
  // Where the tokenizer opens every text with that token, a random one comes second.
  const bool always_starts = is_usable && model_.has_tokenizer() &&
                             std::ranges::equal(model_.tokenizer().opening(), std::span(&start, 1));
  std::vector<int32_t> newest;
  std::vector<Random> streams;
  std::vector<std::vector<int32_t>> openings;
  // An opening that leaves little room would make the sequences all alike.
  const bool has_chats = !chat_opening_.empty() && std::ssize(chat_opening_) <= length / 2;
  for (int64_t i = 0; i < sequences; ++i) {
    const bool only_starts = i % 4 == 3 && is_usable;
    std::vector<int32_t> opening;
    if (only_starts || always_starts) opening.push_back(start);
    if (!only_starts) opening.push_back(static_cast<int32_t>(random.below(usable)));
    const Random stream(random.bits());
    if (wanted && !wanted(i)) continue;
    openings.push_back(has_chats && i % 2 == 1 ? chat_opening_ : opening);
    newest.push_back(openings.back().front());
    streams.push_back(stream);
  }
  sequences = std::ssize(newest);
  if (sequences == 0) return {};
  Sequences open = open_sequences(std::vector(sequences, length));
  for (int64_t i = 0; i < sequences; ++i) open.continuations[i].tokens = {&newest[i], 1};

  SampledText text = {
      std::vector<int32_t>(sequences * length), std::vector<int32_t>(sequences * length),
      is_split_ ? Tensor() : Tensor::empty(DType::kF32, {sequences * length, spec.width})};
  Tensor logits = Tensor::empty(DType::kF32, {sequences, spec.vocabulary}, backend_->device());
  std::vector<double> draws(sequences);
  std::vector<int32_t> chosen(sequences);
  for (int64_t position = 0; position < length; ++position) {
    std::ranges::transform(streams, draws.begin(), &Random::uniform);
    Tensor states;
    backend_->run_together([&] {
      states = transformer_.states(*backend_, open.continuations, workspace_);
      transformer_.logits(*backend_, states, logits);
      if (transformer_.has_head())
        backend_->choose_tokens(logits, {.temperature = 1}, draws, chosen);
    });
    transformer_.announce(chosen);
    states = states.on_host();
    for (int64_t i = 0; i < sequences; ++i) {
      const int64_t at = i * length + position;
      if (!is_split_) std::copy_n(states.row(i), spec.width, text.states.row(at));
      if (position + 1 < std::ssize(openings[i])) chosen[i] = openings[i][position + 1];
      text.tokens[at] = newest[i];
      text.next_tokens[at] = newest[i] = chosen[i];
    }
    if (progress) progress(position + 1, length);
  }
  return text;
}

std::vector<int32_t> TextSampler::held_out_text(int64_t sequences, int64_t length, uint64_t seed,
                                                Communicator& ranks, const Progress& progress,
                                                int64_t first_wave) {
  require(sequences >= 1 && length >= 1, "a text cannot be {} x {} tokens", sequences, length);
  std::vector<int32_t> own;
  const int64_t waves = ceil_div(sequences, kSequencesPerWave);
  for (int64_t wave = 0; wave < waves; ++wave) {
    const SampledText text = write(
        std::min(kSequencesPerWave, sequences - wave * kSequencesPerWave), length,
        Random(seed, kHeldOutStream + first_wave + wave),
        [&](int64_t done, int64_t total) {
          if (progress) progress(wave * total + done, waves * total);
        },
        [&](int64_t i) { return (wave * kSequencesPerWave + i) % ranks.size() == ranks.rank(); });
    own.insert(own.end(), text.tokens.begin(), text.tokens.end());
  }
  const std::vector<std::vector<int32_t>> all = gather_values<int32_t>(ranks, own);
  std::vector<int32_t> tokens;
  for (int64_t i = 0; i < sequences; ++i) {
    const auto first = all[i % all.size()].begin() + i / std::ssize(all) * length;
    tokens.insert(tokens.end(), first, first + length);
  }
  return tokens;
}

}  // namespace ingot::ptq
