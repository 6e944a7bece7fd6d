#include "runtime/text/tokenizer.h"

#include <algorithm>
#include <utility>

#include "core/error.h"
#include "runtime/text/added_tokens.h"
#include "runtime/text/bpe.h"
#include "runtime/text/normalizer.h"
#include "runtime/text/pre_tokenizer.h"
#include "runtime/text/sentencepiece.h"
#include "runtime/text/subwords.h"
#include "runtime/text/text_stream.h"
#include "runtime/text/token_table.h"
#include "runtime/text/utf8.h"

namespace ingot::runtime {
namespace {

AddedTokens select_added_tokens(std::vector<AddedToken> tokens, bool normalized) {
  std::erase_if(tokens, [&](const AddedToken& token) { return token.normalized != normalized; });
  return AddedTokens(std::move(tokens));
}

// What a stretch of ordinary text comes after, which decides whether it gets a prefix space.
enum class Follows : uint8_t { kNothing, kRawToken, kNormalizedToken, kText };

Follows position_after(const TokenInfo& token) {
  if (!token.added) return Follows::kText;
  return token.normalized ? Follows::kNormalizedToken : Follows::kRawToken;
}

bool takes_prefix(MetaspaceSpec::Prefix prefix, Follows follows) {
  if (prefix == MetaspaceSpec::kFirst) return follows == Follows::kNothing;
  return prefix == MetaspaceSpec::kAlways && follows != Follows::kText;
}

// Normalizes `part` of a text a piece at a time, and finds where its literal ranges then lie.
std::string normalize_in_pieces(const Normalizer& normalizer, std::string_view text,
                                std::string_view part, bool with_prefix,
                                std::span<const ByteRange>& literal,
                                std::vector<ByteRange>& moved) {
  size_t at = part.data() - text.data();
  const size_t end = at + part.size();
  std::string normalized;
  const auto take_until = [&](size_t stop) {
    if (stop <= at) return;
    normalized += normalizer.apply(text.substr(at, stop - at), std::exchange(with_prefix, false));
    at = stop;
  };
  for (; !literal.empty() && literal.front().begin < end; literal = literal.subspan(1)) {
    take_until(literal.front().begin);
    const size_t begin = normalized.size();
    take_until(std::min(literal.front().end, end));
    if (normalized.size() > begin) moved.push_back({begin, normalized.size()});
    if (literal.front().end > end) break;
  }
  take_until(end);
  return normalized;
}

// Holds a text to EncodeOptions::most_tokens.
class TokenLimit {
 public:
  TokenLimit(const TokenTable& table, int64_t most) : table_(table), most_(most) {}

  // Before a piece of this many bytes is added to `tokens`.
  void check(const std::vector<int32_t>& tokens, size_t piece_bytes) {
    auto least = std::ssize(tokens);
    if (piece_bytes > kLongPiece && most_ != INT64_MAX) {
      for (; measured_ < table_.size(); ++measured_)
        longest_ = std::max(longest_, table_[measured_].bytes.size());
      // A space may have become a marker of several bytes.
      least += static_cast<int64_t>(piece_bytes / longest_ / kSpaceMarker.size());
    }
    if (least > most_)
      fail(ErrorCode::kContextFull, "the text has over {} tokens, more than the context takes",
           most_);
  }

 private:
  // A shorter one is encoded sooner than the longest token is found.
  static constexpr size_t kLongPiece = 1 << 16;

  const TokenTable& table_;
  int64_t most_;
  int32_t measured_ = 0;
  size_t longest_ = 1;
};

}  // namespace

struct Tokenizer::Pipeline {
  TokenizerStyle style;
  AddedTokens raw_tokens;
  Normalizer normalizer;
  AddedTokens normalized_tokens;
  PreTokenizer pre_tokenizer;
  std::optional<MetaspaceSpec> metaspace;
  Bpe bpe;
  std::vector<int32_t> prefix;
  std::vector<int32_t> suffix;
  TokenTable table;
  Vocabulary vocabulary;
  std::shared_ptr<const Subwords> subwords;  // If there is one, it does all but the frame.

  // Appends the tokens of normalized text that holds no added token.
  void encode_ordinary(std::string_view text, Follows follows, TokenLimit& limit,
                       std::vector<int32_t>& tokens) const {
    if (text.empty()) return;
    const PreTokenizer::Visit visit = [&](std::string_view piece) {
      limit.check(tokens, piece.size());
      bpe.encode(piece, tokens);
    };
    if (!metaspace) {
      pre_tokenizer.split(text, visit);
      return;
    }
    std::string marked = mark_spaces(text);
    if (takes_prefix(metaspace->prefix, follows) && !marked.starts_with(kSpaceMarker)) {
      marked.insert(0, kSpaceMarker);
    }
    if (metaspace->split) {
      split_at_markers(marked, visit);
    } else {
      visit(marked);
    }
  }

  void encode_by_bpe(std::string_view text, std::span<const ByteRange> literal, Follows follows,
                     TokenLimit& limit, std::vector<int32_t>& tokens) const {
    const auto append_added = [&](std::optional<int32_t> token) {
      if (!token) return;
      limit.check(tokens, 0);
      tokens.push_back(*token);
      follows = position_after(table[*token]);
    };
    const bool tracks_ranges = !literal.empty() && normalized_tokens.has_special();
    for (const auto& outer : raw_tokens.split(text, literal)) {
      const bool with_prefix = follows == Follows::kNothing || follows == Follows::kRawToken;
      std::vector<ByteRange> moved;
      const std::string normalized =
          tracks_ranges
              ? normalize_in_pieces(normalizer, text, outer.text, with_prefix, literal, moved)
              : normalizer.apply(outer.text, with_prefix);
      for (const auto& inner : normalized_tokens.split(normalized, moved)) {
        encode_ordinary(inner.text, follows, limit, tokens);
        append_added(inner.token);
      }
      append_added(outer.token);
    }
  }
};

Tokenizer::Tokenizer(std::shared_ptr<const Pipeline> pipeline) : pipeline_(std::move(pipeline)) {}

Tokenizer Tokenizer::from_json(std::string_view json, const Tensor& tables) {
  const std::optional<Vocabulary> stored = Vocabulary::adopt(tables, json);
  const TokenizerSpec spec = parse_tokenizer_json(stored ? stored->settings_json() : json);
  const Vocabulary vocabulary = stored ? *stored : Vocabulary::build(spec, json);
  Bpe bpe(vocabulary, spec.bpe, spec.style);
  const Normalizer normalizer(spec);
  std::vector<AddedToken> added =
      number_added_tokens(spec, vocabulary.token_count(),
                          [&](std::string_view token) { return vocabulary.find(token); });
  for (AddedToken& token : added) {
    // The prefix space becomes part of such a token, as it does in `tokenizers`.
    if (token.normalized) token.content = normalizer.apply(token.content, /*with_prefix=*/true);
  }
  TokenTable table(vocabulary, spec, added);
  for (const auto* frame : {&spec.prefix, &spec.suffix}) {
    for (const int32_t id : *frame) {
      if (id < table.size()) continue;
      fail(ErrorCode::kCorrupt, "post_processor: adds id {}, but there are only {} tokens", id,
           table.size());
    }
  }
  return Tokenizer(std::make_shared<const Pipeline>(Pipeline{
      .style = spec.style,
      .raw_tokens = select_added_tokens(added, /*normalized=*/false),
      .normalizer = normalizer,
      .normalized_tokens = select_added_tokens(added, /*normalized=*/true),
      .pre_tokenizer = PreTokenizer(spec.splits),
      .metaspace = spec.metaspace,
      .bpe = std::move(bpe),
      .prefix = spec.prefix,
      .suffix = spec.suffix,
      .table = std::move(table),
      .vocabulary = vocabulary,
      .subwords = is_bpe(spec.style) ? nullptr : make_subwords(spec, vocabulary, added),
  }));
}

std::vector<int32_t> Tokenizer::encode(std::string_view text, EncodeOptions options) const {
  check_utf8(text);
  const Pipeline& pipeline = *pipeline_;
  std::vector<int32_t> tokens;
  Follows follows = Follows::kNothing;
  if (options.after) {
    // The unknown token is usually an added one too, but it stands for ordinary text.
    follows = pipeline.bpe.is_unknown(*options.after) ? Follows::kText
                                                      : position_after(table()[*options.after]);
  }
  TokenLimit limit(table(), options.most_tokens);
  if (options.post_process) tokens = pipeline.prefix;
  const ByteRange everything = {0, SIZE_MAX};
  const std::span<const ByteRange> literal =
      options.parse_special ? options.literal : std::span(&everything, 1);
  if (pipeline.subwords) {
    pipeline.subwords->encode(text, literal, tokens, nullptr);
    limit.check(tokens, 0);
  } else {
    pipeline.encode_by_bpe(text, literal, follows, limit, tokens);
  }
  if (options.post_process) {
    tokens.insert(tokens.end(), pipeline.suffix.begin(), pipeline.suffix.end());
  }
  return tokens;
}

std::vector<int32_t> Tokenizer::encode_prompt(std::string_view text, int64_t most_tokens) const {
  std::vector<int32_t> tokens = encode(text, {.post_process = false, .most_tokens = most_tokens});
  if (std::ranges::mismatch(opening(), tokens).in1 != opening().end())
    tokens.insert(tokens.begin(), opening().begin(), opening().end());
  return tokens;
}

std::span<const int32_t> Tokenizer::opening() const { return pipeline_->prefix; }

Tokenizer Tokenizer::with_chat(ChatSettings chat) const {
  Tokenizer copy = *this;
  copy.chat_ = std::make_shared<const ChatSettings>(std::move(chat));
  return copy;
}

std::string Tokenizer::decode(std::span<const int32_t> tokens, DecodeOptions options) const {
  TextStream stream(*this, options);
  std::string text;
  for (const int32_t token : tokens) text += stream.push(token);
  text += stream.flush();
  return text;
}

const Tensor& Tokenizer::tables() const { return pipeline_->vocabulary.array(); }

int32_t Tokenizer::size() const { return table().size(); }

std::string Tokenizer::bytes_of(int32_t token) const { return table()[token].bytes; }

bool Tokenizer::is_special(int32_t token) const { return table()[token].special; }

bool Tokenizer::is_added(int32_t token) const { return table()[token].added; }

TokenizerStyle Tokenizer::style() const { return pipeline_->style; }

const TokenTable& Tokenizer::table() const { return pipeline_->table; }

const Subwords* Tokenizer::subwords() const { return pipeline_->subwords.get(); }

std::string_view Tokenizer::settings_json() const { return pipeline_->vocabulary.settings_json(); }

}  // namespace ingot::runtime
