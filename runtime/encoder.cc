#include "runtime/encoder.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/error.h"
#include "core/standard_floats.h"
#include "runtime/cpu/backend.h"
#include "runtime/model/health.h"

#include "runtime/text/bert_characters.h"
#include "runtime/text/utf8.h"

namespace ingot::runtime {
namespace {

std::string lowered(std::string_view text) {
  check_utf8(text);
  std::string result;
  for (size_t at = 0; at < text.size();) append_lowercase(next_character(text, at), result);
  return result;
}

// The first of the texts, and as many more as fit.
TextBatch batch_of(std::span<const FramedText> texts, int64_t most_tokens, int64_t skipped) {
  TextBatch batch = {.skipped = skipped};
  for (const FramedText& text : texts) {
    if (!batch.lengths.empty() && std::ssize(batch.tokens) + std::ssize(text.tokens) > most_tokens)
      break;
    batch.add(text);
  }
  return batch;
}

}  // namespace

const EncoderSpec& runnable_encoder_of(const Model& model) {
  if (!model.spec().encoder) model.spec().check_task(Task::kEmbed);
  if (!model.has_tokenizer()) {
    fail(ErrorCode::kNotFound,
         "the encoder has no tokenizer.json, nor BERT's vocab.txt; save its tokenizer again with "
         "transformers, which writes the former");
  }
  return model.spec().encoder.value();
}

Encoder::Encoder(Model model, const EncoderOptions& options)
    : model_(std::move(model)),
      spec_(&runnable_encoder_of(model_)),
      backend_(options.backend ? options.backend : cpu::make_backend()),
      transformer_(model_.transformer().in_fixed_order().on(backend_->device())),
      framer_(model_.tokenizer()),
      chunk_(options.chunk) {
  require(chunk_ >= 1, "a chunk holds at least one token, not {}", chunk_);
}

int64_t Encoder::width() const {
  const int64_t whole = spec_->dense.empty() ? model_.spec().width : spec_->dense.back().width;
  return spec_->kept_width != 0 ? std::min(spec_->kept_width, whole) : whole;
}

std::string_view Encoder::prompt_of(const ReadingOptions& options) const {
  require(!options.prompt || !options.prompt_name,
          "give a prompt or the name of one, but not both");
  if (options.prompt) return *options.prompt;
  if (!options.prompt_name && spec_->default_prompt.empty()) return {};
  const std::string& name = options.prompt_name ? *options.prompt_name : spec_->default_prompt;
  if (const auto found = spec_->prompts.find(name); found != spec_->prompts.end())
    return found->second;
  std::string known;
  for (const auto& [own, text] : spec_->prompts) known += (known.empty() ? "" : ", ") + own;
  fail(ErrorCode::kInvalidArgument, "the model has no prompt named '{:.80}'; it has {:.400}", name,
       known.empty() ? "none" : known);
}

int64_t Encoder::limit_of(const ReadingOptions& options) const {
  const int64_t most = model_.spec().max_positions;
  require(options.max_tokens >= 0 && options.max_tokens <= most,
          "this model reads at most {} tokens of a text, not {}", most, options.max_tokens);
  return options.max_tokens != 0  ? options.max_tokens
         : spec_->max_tokens != 0 ? spec_->max_tokens
                                  : most;
}

void Encoder::check(const ReadingOptions& options) const {
  prompt_of(options);
  limit_of(options);
}

std::vector<int32_t> Encoder::tokens_of(std::string_view prompt, std::string_view text,
                                        const ReadingOptions& options) const {
  std::string whole = spec_->lowercases ? lowered(prompt) : std::string(prompt);
  const size_t prompt_size = whole.size();
  whole += spec_->lowercases ? lowered(text) : std::string(text);
  const size_t trusted = options.parses_special ? whole.size() : prompt_size;
  return framer_.tokens_of(std::string_view(whole).substr(0, trusted),
                           std::string_view(whole).substr(trusted));
}

FramedText Encoder::checked(FramedText text) const {
  const int64_t types = spec_->token_types;
  require(!text.tokens.empty(), "it has no tokens");
  model_.check_rows(text.tokens);
  // A model with one type has it for both texts, whatever its tokenizer's template says.
  if (types <= 1) std::ranges::fill(text.types, 0);
  require(types <= 1 || std::ranges::max(text.types) < types,
          "the tokenizer has more than the model's {} token types", types);
  return text;
}

FramedText Encoder::read(std::string_view text, const ReadingOptions& options) const {
  return checked(framer_.frame(tokens_of(prompt_of(options), text, options), limit_of(options)));
}

FramedText Encoder::read_pair(std::string_view first, std::string_view second,
                              const ReadingOptions& options) const {
  return checked(framer_.frame(tokens_of(prompt_of(options), first, options),
                               tokens_of({}, second, options), limit_of(options)));
}

FramedText Encoder::read_placed(std::string_view text, std::vector<ByteRange>& places,
                                const ReadingOptions& options) const {
  const std::vector<PlacedToken> placed = framer_.placed_tokens_of(text, options.parses_special);
  std::vector<int32_t> tokens(placed.size());
  std::ranges::transform(placed, tokens.begin(), &PlacedToken::id);
  FramedText framed = checked(framer_.frame(tokens, limit_of(options)));
  places.resize(placed.size() - framed.cut_tokens);
  std::ranges::transform(std::span(placed).first(places.size()), places.begin(),
                         &PlacedToken::bytes);
  return framed;
}

// As sentence-transformers counts them: the opening marks, and the prompt's tokens when it is
// alone.
int64_t Encoder::skipped_tokens(const ReadingOptions& options) const {
  const std::string_view prompt = prompt_of(options);
  if (spec_->task != Task::kEmbed || spec_->pools_prompt || prompt.empty()) return 0;
  return opening_size() + std::ssize(tokens_of(prompt, {}, options));
}

std::vector<FramedText> Encoder::read_all(size_t count,
                                          const std::function<FramedText(size_t)>& read_one) {
  std::vector<FramedText> texts(count);
  for (size_t i = 0; i < count; ++i) {
    try {
      texts[i] = read_one(i);
    } catch (const Error& error) {
      fail(error.code(), "text {} of {}: {}", i + 1, count, error.what());
    }
  }
  return texts;
}

Tensor Encoder::logits(const TextBatch& batch, Workspace& workspace, Tensor* states) const {
  const StandardFloats mode;
  const Tensor& last =
      transformer_.encode(*backend_, batch.tokens, batch.types, batch.lengths, workspace);
  if (states != nullptr) *states = last.clone();
  Tensor outputs = transformer_.run_head(
      *backend_, pool(spec_->pooling, last, batch.lengths, batch.skipped), workspace);
  if (!std::ranges::all_of(outputs.values(), [](float value) { return std::isfinite(value); }))
    fail_on_logits_of(model_.data());
  return outputs;
}

void Encoder::run(std::span<const FramedText> texts, int64_t skipped, const Progress& progress,
                  const TakeRows& take) const {
  const StandardFloats mode;
  Workspace workspace;
  for (size_t done = 0; done < texts.size();) {
    if (progress) progress(static_cast<int64_t>(done), std::ssize(texts));
    const TextBatch batch = batch_of(texts.subspan(done), chunk_, skipped);
    Tensor outputs = logits(batch, workspace);
    finish(spec_->finish, *backend_, outputs);
    for (int64_t row = 0; const int64_t length : batch.lengths) {
      const int64_t rows = spec_->pooling == Pooling::kNone ? length : 1;
      take(done++, outputs.slice_rows(std::exchange(row, row + rows), rows));
    }
  }
  if (progress) progress(std::ssize(texts), std::ssize(texts));
}

Scores Encoder::score(std::span<const FramedText> texts, int64_t skipped,
                      const Progress& progress) const {
  Scores scores = {Tensor::empty(DType::kF32, {std::ssize(texts), width()})};
  run(texts, skipped, progress, [&](size_t text, const Tensor& rows) {
    std::copy_n(rows.data(), width(), scores.values.row(static_cast<int64_t>(text)));
    scores.cut_tokens.push_back(texts[text].cut_tokens);
  });
  return scores;
}

Scores Encoder::embed(Texts texts, const ReadingOptions& options) const {
  model_.spec().check_task(Task::kEmbed);
  check(options);
  return score(read_all(texts.size(), [&](size_t i) { return read(texts[i], options); }),
               skipped_tokens(options), options.progress);
}

Scores Encoder::classify(Texts texts, Texts seconds, const ReadingOptions& options) const {
  model_.spec().check_task(Task::kClassify);
  check(options);
  require(seconds.empty() || seconds.size() == texts.size(), "{} texts cannot be paired with {}",
          texts.size(), seconds.size());
  const auto read_one = [&](size_t i) {
    return seconds.empty() ? read(texts[i], options) : read_pair(texts[i], seconds[i], options);
  };
  return score(read_all(texts.size(), read_one), 0, options.progress);
}

Scores Encoder::rerank(std::string_view query, Texts documents,
                       const ReadingOptions& options) const {
  model_.spec().check_task(Task::kClassify);
  require(width() == 1, "this model has {} labels, where a reranker has one score; use `classify`",
          width());
  const int64_t limit = limit_of(options);
  const std::vector<int32_t> first =
      with_subject("the query", [&] { return tokens_of(prompt_of(options), query, options); });
  return score(
      read_all(documents.size(),
               [&](size_t i) {
                 return checked(framer_.frame(first, tokens_of({}, documents[i], options), limit));
               }),
      0, options.progress);
}

Tags Encoder::tag(Texts texts, const ReadingOptions& options) const {
  model_.spec().check_task(Task::kTag);
  require(!options.prompt && !options.prompt_name, "a model that labels tokens takes no prompt");
  check(options);
  std::vector<std::vector<ByteRange>> places(texts.size());
  const std::vector<FramedText> framed =
      read_all(texts.size(), [&](size_t i) { return read_placed(texts[i], places[i], options); });
  Tags tags;
  run(framed, 0, options.progress, [&](size_t i, const Tensor& rows) {
    tags.spans.push_back(spans_of(texts[i], places[i],
                                  rows.slice_rows(framer_.opening_size(), std::ssize(places[i])),
                                  spec_->labels));
    tags.cut_tokens.push_back(framed[i].cut_tokens);
  });
  return tags;
}

}  // namespace ingot::runtime
