#include "runtime/interchange/export/gguf_tokenizer.h"

#include <algorithm>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "core/error.h"
#include "runtime/interchange/export/gguf_chat.h"
#include "runtime/interchange/export/gguf_subwords.h"
#include "runtime/interchange/export/vocabulary.h"
#include "runtime/interchange/gguf/tokens.h"
#include "runtime/text/sentencepiece.h"

namespace ingot::exporting {
namespace {

using enum gguf::TokenType;
using gguf::TokenType;
using runtime::SplitSpec;
using runtime::TokenizerSpec;

std::string_view split_name(const TokenizerSpec& tokenizer) {
  const std::vector<SplitSpec>& splits = tokenizer.splits;
  for (const gguf::KnownSplit& known : gguf::kKnownSplits) {
    if (std::ssize(splits) == (known.isolates_digits ? 2 : 1) &&
        (!known.isolates_digits || splits.front().kind == SplitSpec::kEachDigit) &&
        // Each known pattern matches every character, so there are no gaps to drop.
        splits.back().kind == SplitSpec::kRegex && splits.back().pattern == known.pattern &&
        tokenizer.bpe.ignore_merges == known.ignores_merges) {
      return known.name;
    }
  }
  fail(ErrorCode::kUnsupported,
       "tokenizer.json: GGUF can only name a pre-tokenizer that llama.cpp has built in, and this "
       "one is none of GPT-2's, SmolLM2's, Llama 3's, Qwen2's, GPT-4o's or Mistral Nemo's; "
       "an .ingot file takes any, as compressed-tensors does for a language model");
}

void describe_byte_level(const TokenizerSpec& tokenizer, GgufMetadata& metadata, Notes& notes) {
  metadata.set_text("tokenizer.ggml.model", "gpt2");
  metadata.set_text("tokenizer.ggml.pre", split_name(tokenizer));
  if (const std::string& pattern = tokenizer.splits.back().pattern;
      pattern == gguf::kTekkenPattern || pattern == gguf::kGpt4oPattern)
    notes.add("Token ids may differ around combining marks: llama.cpp's pattern cuts words there");
  std::vector<std::string> merges;
  merges.reserve(tokenizer.bpe.merges.size());
  for (const auto& [left, right] : tokenizer.bpe.merges)
    merges.push_back(format("{} {}", left, right));
  metadata.set_list("tokenizer.ggml.merges", merges);
}

// llama.cpp has no list of merges here: it joins the neighbours that make the token with the best
// score. So a token scores by the first merge that makes it.
std::vector<float> scores_of(const Vocabulary& vocabulary) {
  const auto& merges = vocabulary.tokenizer.bpe.merges;
  std::unordered_map<std::string, size_t> ranks;
  for (size_t i = 0; i < merges.size(); ++i) ranks.emplace(merges[i].first + merges[i].second, i);
  std::vector<float> scores;
  for (const Vocabulary::Token& token : vocabulary.tokens) {
    const auto found = ranks.find(token.text);
    scores.push_back(-static_cast<float>(found == ranks.end() ? merges.size() : found->second));
  }
  return scores;
}

void describe_sentencepiece(const Vocabulary& vocabulary, GgufMetadata& metadata, Notes& notes) {
  const TokenizerSpec& tokenizer = vocabulary.tokenizer;
  const int64_t byte_tokens = std::ranges::count_if(vocabulary.tokens, [](const auto& token) {
    return runtime::from_byte_token(token.text).has_value();
  });
  if (!tokenizer.bpe.byte_fallback || byte_tokens < 256 || tokenizer.bpe.ignore_merges) {
    fail(ErrorCode::kUnsupported,
         "tokenizer.json: llama.cpp's SentencePiece needs byte_fallback with all 256 tokens, and "
         "has no ignore_merges; compressed-tensors takes any tokenizer");
  }
  metadata.set_text("tokenizer.ggml.model", "llama");
  metadata.set_text("tokenizer.ggml.pre", "default");
  metadata.set_list("tokenizer.ggml.scores", scores_of(vocabulary));
  metadata.set_flag("tokenizer.ggml.add_space_prefix", tokenizer.adds_space_prefix());

  const bool moves_prefix =
      (tokenizer.adds_space_prefix() && !tokenizer.prepends_marker) ||
      (tokenizer.prepends_marker &&
       std::ranges::any_of(tokenizer.added_tokens, &runtime::AddedToken::normalized));
  if (moves_prefix) {
    notes.add(
        "Token ids may differ at the start of a text and after a special token: llama.cpp "
        "always puts a space there, and this tokenizer does not");
  }
  if (tokenizer.metaspace && tokenizer.metaspace->split)
    notes.add("Token ids may differ in runs of spaces: llama.cpp does not cut text at each");
}

TokenType type_of(const Vocabulary::Token& token, const TokenizerSpec& tokenizer) {
  using enum Vocabulary::Kind;
  if (tokenizer.style != runtime::TokenizerStyle::kByteLevel &&
      token.text == tokenizer.bpe.unknown_token)
    return kUnknown;
  if (tokenizer.style == runtime::TokenizerStyle::kSentencePiece &&
      runtime::from_byte_token(token.text))
    return kByte;
  if (token.kind == kSpecial) return kControl;
  if (token.kind == kAdded) return kUserDefined;
  return token.kind == kLearned ? kNormal : TokenType::kUnused;
}

void describe_tokens(const Vocabulary& vocabulary, GgufMetadata& metadata) {
  std::vector<std::string> texts;
  std::vector<int32_t> types;
  for (const Vocabulary::Token& token : vocabulary.tokens) {
    types.push_back(type_of(token, vocabulary.tokenizer));
    // No two may be spelled alike.
    texts.push_back(types.back() == kUnused ? format("[PAD{}]", texts.size()) : token.text);
    // llama.cpp prints such a token as it is, so Gemma's runs of markers must be spaces.
    if (types.back() != kUserDefined ||
        vocabulary.tokenizer.style != runtime::TokenizerStyle::kSentencePiece)
      continue;
    std::string spaced = token.text;
    for (size_t at = 0; (at = spaced.find(runtime::kSpaceMarker, at)) != std::string::npos;)
      spaced.replace(at, runtime::kSpaceMarker.size(), " ");
    if (spaced != token.text &&
        std::ranges::count(vocabulary.tokens, spaced, &Vocabulary::Token::text) == 0)
      texts.back() = spaced;
  }
  metadata.set_list("tokenizer.ggml.tokens", texts);
  metadata.set_list("tokenizer.ggml.token_type", types);
}

// GGUF has a row for each token. No text that the model can read has one of the others.
void drop_tokens_without_rows(Vocabulary& vocabulary, Notes& notes) {
  std::vector<Vocabulary::Token>& tokens = vocabulary.tokens;
  const auto rowless = std::span(tokens).subspan(vocabulary.rows);
  if (rowless.empty()) return;
  if (std::ranges::count(rowless, Vocabulary::Kind::kLearned, &Vocabulary::Token::kind) >
      vocabulary.rows / 32) {
    fail(ErrorCode::kUnsupported,
         "tokenizer.json has {} tokens and the embedding only {} rows; it must be another model's",
         tokens.size(), vocabulary.rows);
  }
  notes.add(format("GGUF leaves out the tokens that the embedding has no row for: {}, from {} on",
                   rowless.size(), rowless.front().text));
  std::unordered_set<std::string> dropped;
  for (const Vocabulary::Token& token : rowless) dropped.insert(token.text);
  std::erase_if(vocabulary.tokenizer.bpe.merges, [&](const auto& merge) {
    return dropped.contains(merge.first + merge.second) || dropped.contains(merge.first) ||
           dropped.contains(merge.second);
  });
  tokens.resize(vocabulary.rows);
}

// llama.cpp fails to load such a model if it lacks one of the tokens that it looks up.
bool strips_as_phi3(const TokenizerSpec& tokenizer) {
  const auto has = [&](std::string_view text) {
    return std::ranges::count(tokenizer.added_tokens, text, &runtime::AddedToken::content) > 0;
  };
  return has("</s>") && std::ranges::all_of(gguf::kUnstrippedInPhi3, has) &&
         std::ranges::all_of(tokenizer.added_tokens, [](const runtime::AddedToken& token) {
           return token.rstrip == (std::ranges::count(gguf::kUnstrippedInPhi3, token.content) == 0);
         });
}

void describe_text_handling(const TokenizerSpec& tokenizer, GgufMetadata& metadata, Notes& notes) {
  const bool is_phi3 = strips_as_phi3(tokenizer);
  if (is_phi3) metadata.set_text("general.name", "phi3");
  if (tokenizer.nfc)
    notes.add("Token ids will differ for text that is not in NFC: llama.cpp does not normalize it");
  for (const runtime::AddedToken& token : tokenizer.added_tokens) {
    if (token.lstrip || (token.rstrip && !is_phi3) || token.single_word) {
      notes.add(
          "Token ids may differ around added tokens: GGUF has no lstrip, rstrip or single_word",
          token.content);
    }
  }
}

}  // namespace

void describe_tokenizer(const runtime::ModelInfo& info, GgufMetadata& metadata, Notes& notes) {
  if (info.tokenizer_json.empty()) {
    metadata.set_text("tokenizer.ggml.model", "no_vocab");
    notes.add("The model has no tokenizer, so llama.cpp can only run it on token ids");
    return;
  }
  Vocabulary vocabulary(info);
  drop_tokens_without_rows(vocabulary, notes);
  if (vocabulary.tokenizer.style == runtime::TokenizerStyle::kByteLevel) {
    describe_byte_level(vocabulary.tokenizer, metadata, notes);
  } else if (vocabulary.tokenizer.style == runtime::TokenizerStyle::kSentencePiece) {
    describe_sentencepiece(vocabulary, metadata, notes);
  } else {
    describe_subwords(vocabulary, metadata, notes);
  }
  const auto& encoder = info.spec.encoder;
  if (encoder && encoder->lowercases &&
      vocabulary.tokenizer.style != runtime::TokenizerStyle::kWordPiece)
    fail(ErrorCode::kUnsupported, "llama.cpp has no do_lower_case; write an .ingot file");
  describe_tokens(vocabulary, metadata);
  if (encoder) {
    describe_frame(*encoder, vocabulary, metadata);
  } else {
    describe_chat(info, vocabulary, metadata, notes);
  }
  describe_text_handling(vocabulary.tokenizer, metadata, notes);
}

}  // namespace ingot::exporting
