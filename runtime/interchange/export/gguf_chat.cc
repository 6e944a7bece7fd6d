#include "runtime/interchange/export/gguf_chat.h"

#include <algorithm>
#include <cctype>
#include <string>
#include <vector>

#include "core/error.h"
#include "runtime/interchange/gguf/tokens.h"

namespace ingot::exporting {
namespace {

using gguf::kKnownStops;
using gguf::kStopKeys;

constexpr size_t kUsualStopKeys = 2;  // The first of kStopKeys.

void set_token(GgufMetadata& metadata, std::string_view role, std::optional<int32_t> id) {
  if (id) metadata.set_count(format("tokenizer.ggml.{}_token_id", role), *id);
}

// Returns the eos token, which is the tokenizer's own if it has one.
std::optional<int32_t> describe_stops(const runtime::ModelInfo& info, const Vocabulary& vocabulary,
                                      GgufMetadata& metadata, Notes& notes) {
  std::optional<int32_t> eos = vocabulary.id_of("eos_token");
  std::vector<int32_t> others;
  for (const int32_t id : info.generation.stop_tokens) {
    if (!vocabulary.has_row(id)) continue;
    if (!eos) eos = id;
    if (id != eos && std::ranges::count(others, id) == 0) others.push_back(id);
  }
  if (!eos) notes.add("The model names no stop token, so llama.cpp will assume one");
  set_token(metadata, "eos", eos);

  const auto text_of = [&](int32_t id) { return vocabulary.tokens[id].text; };
  // The end of a turn is the one that the template writes.
  std::ranges::stable_partition(others, [&](int32_t id) {
    return !text_of(id).empty() && info.chat_template.find(text_of(id)) != std::string::npos;
  });
  for (auto at = others.end(); others.size() > kUsualStopKeys && at != others.begin();) {
    if (std::ranges::count(kKnownStops, text_of(*--at)) > 0) at = others.erase(at);
  }
  if (others.size() > kStopKeys.size()) {
    fail(
        ErrorCode::kUnsupported,
        "GGUF cannot make llama.cpp stop on each of the model's {} stop tokens; compressed-tensors "
        "takes any number",
        info.generation.stop_tokens.size());
  }
  for (size_t i = 0; i < others.size(); ++i) set_token(metadata, kStopKeys[i], others[i]);
  return eos;
}

void describe_templates(const runtime::ModelInfo& info, GgufMetadata& metadata) {
  if (!info.chat_template.empty()) metadata.set_text("tokenizer.chat_template", info.chat_template);
  std::vector<std::string> names;
  for (const auto& [stated, source] : info.named_chat_templates) {
    // A name becomes part of a key, and no two keys may be alike.
    std::string name = stated;
    std::ranges::replace_if(
        name, [](unsigned char letter) { return std::isalnum(letter) == 0; }, '_');
    while (name.empty() || std::ranges::count(names, name) > 0) name += '_';
    metadata.set_text("tokenizer.chat_template." + name, source);
    names.push_back(name);
  }
  if (!names.empty()) metadata.set_list("tokenizer.chat_templates", names);
}

}  // namespace

void describe_chat(const runtime::ModelInfo& info, const Vocabulary& vocabulary,
                   GgufMetadata& metadata, Notes& notes) {
  const runtime::TokenizerSpec& tokenizer = vocabulary.tokenizer;
  const std::optional<int32_t> eos = describe_stops(info, vocabulary, metadata, notes);
  // llama.cpp puts this token before a text, and gives it to the template. Without the key, it
  // takes an ordinary token for it.
  const std::optional<int32_t> prefix =
      tokenizer.prefix.empty() ? std::nullopt : std::optional(tokenizer.prefix.front());
  for (const auto& id : {prefix, vocabulary.id_of("bos_token"), info.generation.start_token, eos}) {
    if (!id || !vocabulary.has_row(*id)) continue;
    set_token(metadata, "bos", id);
    break;
  }
  // The BPE's own unknown token is the one that llama.cpp's SentencePiece needs.
  const auto unknown =
      std::ranges::find(vocabulary.tokens, tokenizer.bpe.unknown_token, &Vocabulary::Token::text);
  set_token(metadata, "unknown",
            vocabulary.has_row(unknown - vocabulary.tokens.begin())
                ? static_cast<int32_t>(unknown - vocabulary.tokens.begin())
                : vocabulary.id_of("unk_token"));
  set_token(metadata, "padding", vocabulary.id_of("pad_token"));
  set_token(metadata, "seperator", vocabulary.id_of("sep_token"));  // As GGUF spells it.
  set_token(metadata, "mask", vocabulary.id_of("mask_token"));

  const bool adds_eos = eos && tokenizer.suffix == std::vector{*eos};
  metadata.set_flag("tokenizer.ggml.add_bos_token", prefix.has_value());
  metadata.set_flag("tokenizer.ggml.add_eos_token", adds_eos);
  if (tokenizer.prefix.size() > 1 || (!tokenizer.suffix.empty() && !adds_eos))
    notes.add("Token ids will differ: llama.cpp puts only a start and a stop token around a text");
  describe_templates(info, metadata);
}

}  // namespace ingot::exporting
