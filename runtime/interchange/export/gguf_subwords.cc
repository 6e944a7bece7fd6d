#include "runtime/interchange/export/gguf_subwords.h"

#include <algorithm>
#include <string>
#include <vector>

#include "core/error.h"
#include "core/io/json.h"
#include "runtime/text/character_map.h"
#include "runtime/text/sentencepiece.h"
#include "runtime/text/tokenizer_json.h"

namespace ingot::exporting {
namespace {

using namespace runtime::tokenizer_json;
using Steps = std::vector<const Json*>;

// For the rows that no token has.
constexpr float kNeverScore = -10000;

void expect(bool holds, std::string_view what) {
  if (!holds)
    fail(ErrorCode::kUnsupported,
         "tokenizer.json: llama.cpp {}, unlike this tokenizer; write an .ingot file", what);
}

Steps normalizers_of(const Json& settings) {
  return steps_of(member(settings, "normalizer"), "normalizers");
}
Steps splits_of(const Json& settings) {
  return steps_of(member(settings, "pre_tokenizer"), "pretokenizers");
}

// llama.cpp marks the tokens that begin a word, where WordPiece marks the others.
void describe_word_piece(const Json& settings, Vocabulary& vocabulary, GgufMetadata& metadata,
                         Notes& notes) {
  const Steps normalizers = normalizers_of(settings);
  const Steps splits = splits_of(settings);
  expect(normalizers.size() == 1 && type_of(*normalizers[0]) == "BertNormalizer" &&
             splits.size() == 1 && type_of(*splits[0]) == "BertPreTokenizer",
         "has only BERT's normalizer and pre-tokenizer for WordPiece");
  for (const char* key : {"lowercase", "strip_accents", "clean_text", "handle_chinese_chars"})
    expect(member(*normalizers[0], key) != false, format("always has {} for WordPiece", key));
  vocabulary.tokenizer.bpe.unknown_token = settings.at("model").at("unk_token").get<std::string>();
  const std::string& continuation = vocabulary.tokenizer.decoder.continuation;
  for (auto& [text, kind] : vocabulary.tokens) {
    if (kind != Vocabulary::Kind::kLearned || text == vocabulary.tokenizer.bpe.unknown_token)
      continue;
    const bool goes_on = text.size() > continuation.size() && text.starts_with(continuation);
    text = goes_on ? text.substr(continuation.size()) : std::string(runtime::kSpaceMarker) + text;
  }
  metadata.set_text("tokenizer.ggml.model", "bert");
  notes.add(
      "Token ids may differ outside Latin and Chinese script: llama.cpp decomposes characters in "
      "its own way");
}

void describe_unigram(const Json& settings, Vocabulary& vocabulary, GgufMetadata& metadata) {
  int maps = 0;
  for (const Json* listed : normalizers_of(settings)) {
    const Json& step = *listed;
    if (type_of(step) == "Precompiled" && ++maps == 1) {
      const std::string bytes =
          runtime::from_base64(step.at("precompiled_charsmap").get<std::string>());
      metadata.set_list("tokenizer.ggml.precompiled_charsmap",
                        std::vector<uint8_t>(bytes.begin(), bytes.end()));
      continue;
    }
    const bool joins_spaces =
        type_of(step) == "Replace" && member(step, "pattern") == Json{{"Regex", " {2,}"}};
    expect(joins_spaces || type_of(step) == "Strip",
           "normalizes for Unigram only by a character map");
  }
  const Steps splits = splits_of(settings);
  expect(!splits.empty() && type_of(*splits.back()) == "Metaspace" &&
             splits.back()->value("add_prefix_space", true) &&
             splits.back()->value("prepend_scheme", "always") != "never" &&
             (splits.size() == 1 || type_of(*splits[0]) == "WhitespaceSplit"),
         "puts a space before each word for Unigram");
  vocabulary.tokenizer.bpe.unknown_token =
      vocabulary.tokens.at(settings.at("model").at("unk_id").get<size_t>()).text;
  std::vector<float> scores(vocabulary.tokenizer.scores.begin(), vocabulary.tokenizer.scores.end());
  scores.resize(vocabulary.tokens.size(), kNeverScore);
  metadata.set_text("tokenizer.ggml.model", "t5");
  metadata.set_list("tokenizer.ggml.scores", scores);
  metadata.set_flag("tokenizer.ggml.add_space_prefix", true);
  metadata.set_flag("tokenizer.ggml.remove_extra_whitespaces", true);
}

}  // namespace

void describe_subwords(Vocabulary& vocabulary, GgufMetadata& metadata, Notes& notes) {
  metadata.set_text("tokenizer.ggml.pre", "default");
  reading_json("tokenizer.json", [&] {
    const Json settings = parse_json_object(vocabulary.tokenizer.settings_json);
    if (vocabulary.tokenizer.style == runtime::TokenizerStyle::kWordPiece)
      return describe_word_piece(settings, vocabulary, metadata, notes);
    describe_unigram(settings, vocabulary, metadata);
  });
}

void describe_frame(const runtime::EncoderSpec& encoder, const Vocabulary& vocabulary,
                    GgufMetadata& metadata) {
  const runtime::TokenizerSpec& tokenizer = vocabulary.tokenizer;
  const size_t fewest = tokenizer.style == runtime::TokenizerStyle::kWordPiece ? 1 : 0;
  for (const auto& [marks, role] :
       {std::pair(&tokenizer.prefix, "bos"), {&tokenizer.suffix, "eos"}}) {
    expect(marks->size() >= fewest && marks->size() <= 1, "puts one mark at each end of a text");
    metadata.set_flag(format("tokenizer.ggml.add_{}_token", role), !marks->empty());
    if (!marks->empty())
      metadata.set_count(format("tokenizer.ggml.{}_token_id", role), marks->front());
  }
  if (!tokenizer.suffix.empty())
    metadata.set_count("tokenizer.ggml.seperator_token_id", tokenizer.suffix.front());  // Sic.
  metadata.set_count("tokenizer.ggml.token_type_count", std::max<int64_t>(encoder.token_types, 1));
  // A pair's texts have the closing mark between them twice in the RoBERTas, and otherwise once.
  metadata.set_flag("tokenizer.ggml.add_sep_token", encoder.first_position != 0);
  const auto unknown =
      std::ranges::find(vocabulary.tokens, tokenizer.bpe.unknown_token, &Vocabulary::Token::text);
  if (unknown != vocabulary.tokens.end())
    metadata.set_count("tokenizer.ggml.unknown_token_id", unknown - vocabulary.tokens.begin());
  for (const auto& [role, key] : {std::pair("pad_token", "padding"), {"mask_token", "mask"}}) {
    if (const std::optional<int32_t> id = vocabulary.id_of(role))
      metadata.set_count(format("tokenizer.ggml.{}_token_id", key), *id);
  }
}

}  // namespace ingot::exporting
