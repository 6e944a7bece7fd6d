// Text passes through: the added tokens that match raw text, the normalizer, the other added
// tokens, the cuts into words, Metaspace, and the model of a word.

#include "runtime/text/subwords.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <variant>

#include "core/io/limits.h"
#include "runtime/text/aligned_text.h"
#include "runtime/text/bert_characters.h"
#include "runtime/text/sentencepiece.h"
#include "runtime/text/subword_normalizer.h"
#include "runtime/text/tokenizer_json.h"
#include "runtime/text/unicode.h"
#include "runtime/text/utf8.h"
#include "runtime/text/word_models.h"

namespace ingot::runtime {
namespace {

using namespace tokenizer_json;
using WordModel = std::variant<WordPiece, Unigram>;

// The "pre_tokenizer".
struct WordCuts {
  bool at_spaces = false;       // Which it drops.
  bool at_punctuation = false;  // Each mark is a word.
  std::optional<MetaspaceSpec> metaspace;
};

WordCuts read_cuts(const Json& stage) {
  WordCuts cuts;
  for (const Json* step : steps_of(stage, "pretokenizers")) {
    const std::string& type = type_of(*step);
    if (cuts.metaspace) refuse(type + " after Metaspace");
    if (type == "Metaspace") {
      cuts.metaspace = read_metaspace(*step);
    } else if (type == "BertPreTokenizer" || type == "WhitespaceSplit") {
      cuts.at_spaces = true;
      cuts.at_punctuation |= type == "BertPreTokenizer";
    } else {
      refuse(type);
    }
  }
  return cuts;
}

WordModel read_word_model(const Json& model, const TokenizerSpec& spec,
                          const Vocabulary& vocabulary) {
  if (spec.style == TokenizerStyle::kUnigram)
    return Unigram(vocabulary, read_id(model.at("unk_id")));
  return WordPiece(vocabulary, spec.decoder.continuation, text_of(model.at("unk_token")),
                   integer_of(model.at("max_input_chars_per_word")));
}

ByteRange range_in(std::string_view whole, std::string_view part) {
  const auto begin = static_cast<size_t>(part.data() - whole.data());
  return {begin, begin + part.size()};
}

// Where one call's results go.
struct Output {
  std::vector<int32_t>& tokens;
  std::vector<ByteRange>* places;
  std::span<const int32_t> barred;
  std::vector<WordPart> parts;  // Scratch.

  void add(int32_t token, const AlignedText& text, ByteRange range) {
    tokens.push_back(token);
    if (places != nullptr) places->push_back(text.origin_of(range));
  }
};

class Pipeline final : public Subwords {
 public:
  Pipeline(const Json& file, const TokenizerSpec& spec, const Vocabulary& vocabulary,
           const std::vector<AddedToken>& added)
      : normalizer_(reading_json("normalizer",
                                 [&] { return SubwordNormalizer(member(file, "normalizer")); })),
        cuts_(reading_json("pre_tokenizer",
                           [&] { return read_cuts(member(file, "pre_tokenizer")); })),
        model_(reading_json("model",
                            [&] { return read_word_model(file.at("model"), spec, vocabulary); })),
        raw_tokens_(select(added, /*normalized=*/false)),
        normalized_tokens_(select(added, /*normalized=*/true)) {
    for (const AddedToken& token : added) {
      if (token.special) special_ids_.push_back(token.id);
    }
    std::ranges::sort(special_ids_);
  }

  void encode(std::string_view text, std::span<const ByteRange> literal,
              std::vector<int32_t>& tokens, std::vector<ByteRange>* places) const override {
    Output output = {tokens, places};
    const std::vector<AddedTokens::Segment> segments = raw_tokens_.split(text, literal);
    for (size_t i = 0; i < segments.size(); ++i) {
      const ByteRange range = range_in(text, segments[i].text);
      // A vocabulary holds the special tokens too, and a normalizer can spell them out.
      const bool is_literal = std::ranges::any_of(literal, [&](const ByteRange& other) {
        return other.begin < range.end && range.begin < other.end;
      });
      output.barred = is_literal ? special_ids_ : std::span<const int32_t>();
      encode_normalized(normalizer_.apply({segments[i].text, range.begin, places != nullptr}),
                        is_literal, /*opens=*/i == 0, output);
      if (const std::optional<int32_t> token = segments[i].token) {
        tokens.push_back(*token);
        if (places != nullptr)
          places->push_back({range.end, range_in(text, segments[i + 1].text).begin});
      }
    }
  }

 private:
  AddedTokens select(std::vector<AddedToken> tokens, bool normalized) const {
    for (AddedToken& token : tokens) {
      if (normalized) token.content = normalizer_.apply({token.content, 0, false}).text();
    }
    std::erase_if(tokens, [&](const AddedToken& token) {
      return token.normalized != normalized || token.content.empty();
    });
    return AddedTokens(std::move(tokens));
  }

  // `opens` says whether the text is the start of the whole.
  void encode_normalized(const AlignedText& text, bool is_literal, bool opens,
                         Output& output) const {
    const ByteRange everything = {0, SIZE_MAX};
    const std::vector<AddedTokens::Segment> segments =
        normalized_tokens_.split(text.text(), {&everything, is_literal ? 1U : 0U});
    for (size_t i = 0; i < segments.size(); ++i) {
      const ByteRange range = range_in(text.text(), segments[i].text);
      encode_words(text, range, opens, output);
      if (const std::optional<int32_t> token = segments[i].token) {
        // The token before may have swallowed all of this one's bytes.
        const size_t end = range_in(text.text(), segments[i + 1].text).begin;
        output.add(*token, text, {std::min(range.end, end - 1), end});
      }
    }
  }

  void encode_words(const AlignedText& text, ByteRange range, bool opens, Output& output) const {
    const auto take = [&](size_t begin, size_t end) {
      if (begin == end) return;
      cuts_.metaspace
          ? encode_marked(*cuts_.metaspace, text, {begin, end}, opens && begin == 0, output)
          : encode_word(text, {begin, end}, output);
    };
    size_t word = range.begin;
    for (size_t end = range.begin; cuts_.at_spaces && end < range.end;) {
      const size_t begin = end;
      const char32_t character = next_character(text.text(), end);
      const bool is_word = cuts_.at_punctuation && is_punctuation(character);
      if (!is_word && !is_space(character)) continue;
      take(std::exchange(word, end), begin);
      if (is_word) take(begin, end);
    }
    take(word, range.end);
  }

  void encode_marked(const MetaspaceSpec& metaspace, const AlignedText& text, ByteRange range,
                     bool opens, Output& output) const {
    const std::string_view bytes = std::string_view(text.text()).substr(0, range.end);
    const std::string_view rest = bytes.substr(range.begin);
    AlignedText marked = text.emptied();
    if (metaspace.prefix != MetaspaceSpec::kNever &&
        (opens || metaspace.prefix == MetaspaceSpec::kAlways) && !rest.starts_with(' ') &&
        !rest.starts_with(kSpaceMarker))
      marked.append(kSpaceMarker, text, {range.begin, range.begin + 1});
    for (size_t begin = range.begin; begin < range.end;) {
      const size_t space = std::min(bytes.find(' ', begin), range.end);
      marked.append(text, {begin, space});
      begin = space + 1;
      if (space < range.end) marked.append(kSpaceMarker, text, {space, begin});
    }
    const auto visit = [&](std::string_view word) {
      encode_word(marked, range_in(marked.text(), word), output);
    };
    metaspace.split ? split_at_markers(marked.text(), visit) : visit(marked.text());
  }

  void encode_word(const AlignedText& text, ByteRange range, Output& output) const {
    const std::string_view word =
        std::string_view(text.text()).substr(range.begin, range.end - range.begin);
    std::visit([&](const auto& model) { model.encode(word, output.barred, output.parts); }, model_);
    for (size_t begin = range.begin; const auto& [id, end] : output.parts)
      output.add(id, text, {std::exchange(begin, range.begin + end), range.begin + end});
  }

  SubwordNormalizer normalizer_;
  WordCuts cuts_;
  WordModel model_;
  AddedTokens raw_tokens_;
  AddedTokens normalized_tokens_;
  std::vector<int32_t> special_ids_;  // Sorted.
};

}  // namespace

void read_subword_model(const Json& model, TokenizerSpec& spec) {
  // Old files do not name the type.
  const std::string type = model.contains("type")                       ? type_of(model)
                           : model.contains("unk_id")                   ? "Unigram"
                           : model.contains("max_input_chars_per_word") ? "WordPiece"
                                                                        : "a model without merges";
  if (type == "WordPiece") {
    spec.style = TokenizerStyle::kWordPiece;
    spec.decoder.continuation = text_of(model.at("continuing_subword_prefix"));
    limits::check(spec.decoder.continuation.size(), limits::kNameBytes, "bytes in a token");
    for (const auto& [token, id] : model.at("vocab").get_ref<const Json::object_t&>())
      spec.vocabulary.emplace_back(token, read_id(id));
    return;
  }
  if (type != "Unigram") refuse(type);
  if (flag(model, "byte_fallback")) refuse("Unigram with byte_fallback");
  if (member(model, "unk_id").is_null()) refuse("Unigram without an unk_id");
  spec.style = TokenizerStyle::kUnigram;
  spec.decoder.drops_opening_markers = true;
  limits::check(model.at("vocab").size(), limits::kTokenIds, "tokens");
  for (const Json& entry : list_of(model["vocab"])) {
    spec.vocabulary.emplace_back(text_of(entry.at(0)), spec.scores.size());
    spec.scores.push_back(entry.at(1).get<double>());
  }
}

std::shared_ptr<const Subwords> make_subwords(const TokenizerSpec& spec,
                                              const Vocabulary& vocabulary,
                                              const std::vector<AddedToken>& added) {
  return std::make_shared<const Pipeline>(parse_json_object(spec.settings_json), spec, vocabulary,
                                          added);
}

}  // namespace ingot::runtime
