#include "runtime/interchange/import/gguf_text.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>
#include <utility>

#include "core/io/json.h"
#include "core/io/limits.h"
#include "runtime/interchange/gguf/tokens.h"
#include "runtime/model/generation_config.h"
#include "runtime/text/sentencepiece.h"
#include "runtime/text/tokenizer.h"

namespace ingot::importing {
namespace {

using gguf::Metadata;
using enum gguf::TokenType;

constexpr const char* kTokensKey = "tokenizer.ggml.tokens";
constexpr std::string_view kAdvice = "`convert` takes the model's tokenizer.json as --tokenizer";
// Finding a token's merges takes time by the square of its length. SentencePiece's have 16
// characters by default.
constexpr int64_t kLongestPiece = 256;

// It has SentencePiece's tokens, but lists its merges and puts no space in front.
bool is_gemma4(const Metadata& metadata) {
  return metadata.text("tokenizer.ggml.model") == "gemma4";
}

bool is_sentencepiece(const Metadata& metadata) {
  return metadata.text("tokenizer.ggml.model") == "llama" || is_gemma4(metadata);
}

// `role` is as in "tokenizer.ggml.ROLE_token_id". Like llama.cpp, it passes over an id that no
// token has.
std::optional<int32_t> token_for(const Metadata& metadata, std::string_view role, size_t tokens) {
  std::optional<int64_t> id = metadata.integer(format("tokenizer.ggml.{}_token_id", role));
  if (!id && is_sentencepiece(metadata) && !is_gemma4(metadata)) {
    constexpr std::array<std::string_view, 3> kFirstTokens = {"unknown", "bos", "eos"};
    const auto* found = std::ranges::find(kFirstTokens, role);
    if (found != kFirstTokens.end()) id = found - kFirstTokens.begin();
  }
  if (!id || *id < 0 || std::cmp_greater_equal(*id, tokens)) return std::nullopt;
  return static_cast<int32_t>(*id);
}

std::string checked_text(const Metadata& metadata, const std::string& key) {
  const Json text = metadata.text(key).value_or("");
  reading_json(key, [&] { return text.dump(); });  // Which fails unless it is UTF-8.
  return text;
}

void read_templates(const Metadata& metadata, runtime::ModelInfo& info) {
  const std::string prefix = "tokenizer.chat_template.";
  info.chat_template = checked_text(metadata, "tokenizer.chat_template");
  size_t bytes = 0;
  for (const std::string_view key : metadata.keys_under(prefix)) {
    const std::string name(key.substr(prefix.size()));
    // A name becomes that of a file, in an export.
    if (name.empty() || !std::ranges::all_of(name, [](unsigned char letter) {
          return letter == '_' || (letter < 0x80 && std::isalnum(letter) != 0);
        })) {
      fail(ErrorCode::kCorrupt, "a chat template cannot have the key {}", key);
    }
    bytes += (info.named_chat_templates[name] = checked_text(metadata, prefix + name)).size();
    limits::check(bytes, limits::kNamedTemplateBytes, "bytes in its named chat templates");
  }
}

// As generation_config.json would have them.
Json sampling_of(const Metadata& metadata) {
  Json config = Json::object();
  for (const auto& [key, name] :
       {std::pair("temp", "temperature"), {"top_p", "top_p"}, {"min_p", "min_p"}}) {
    if (const auto value = metadata.real(format("general.sampling.{}", key))) config[name] = *value;
  }
  if (const auto top_k = metadata.integer("general.sampling.top_k"))
    config["top_k"] = std::max<int64_t>(*top_k, 0);
  const bool samples = !config.empty() && config.value("temperature", 1.0f) > 0;
  config["do_sample"] = samples;
  config["repetition_penalty"] = metadata.real("general.sampling.penalty_repeat").value_or(1);
  return config;
}

class Tokens {
 public:
  explicit Tokens(const Metadata& metadata)
      : texts_(metadata.texts(kTokensKey)), types_(metadata.numbers("tokenizer.ggml.token_type")) {
    if (texts_.empty()) fail(ErrorCode::kCorrupt, "{} is missing", kTokensKey);
    if (types_.empty()) types_.resize(texts_.size(), kNormal);
    check_one_each("tokenizer.ggml.token_type", types_);
    for (size_t id = 0; id < texts_.size(); ++id) {
      if (const auto [first, is_new] = ids_.emplace(texts_[id], id); !is_new)
        fail(ErrorCode::kCorrupt, "tokens {} and {} are spelled alike", first->second, id);
    }
  }

  size_t size() const { return texts_.size(); }
  std::string_view text(size_t id) const { return texts_[id]; }

  // tokenizer.json numbers the added tokens that its vocabulary lacks from the end of that. So the
  // vocabulary runs up to the last stretch of added tokens, and padding after that is left out.
  Json vocabulary() const {
    size_t end = size();
    while (end > 0 && types_[end - 1] == kUnusedType) --end;
    while (end > 0 && is_added(end - 1) && types_[end - 1] != kUnknownType) --end;
    Json vocabulary = Json::object();
    for (size_t id = 0; id < end; ++id) vocabulary[texts_[id]] = id;
    return vocabulary;
  }

  Json added_tokens(bool is_phi3) const {
    Json added = Json::array();
    for (size_t id = 0; id < size(); ++id) {
      if (!is_added(id)) continue;
      limits::check(added.size(), limits::kJsonValues / 8, "added tokens");
      added.push_back(
          {{"id", id},
           {"content", texts_[id]},
           {"special", types_[id] != kUserDefinedType},
           {"normalized", false},
           {"single_word", false},
           {"lstrip", false},
           {"rstrip", is_phi3 && std::ranges::count(gguf::kUnstrippedInPhi3, texts_[id]) == 0}});
    }
    return added;
  }

  // SentencePiece joins the neighbours that make the token with the best score. As merges, those
  // are all the ways to cut each token into two others, in the order of the scores.
  Json merges_by(const std::vector<double>& scores) const {
    check_one_each("tokenizer.ggml.scores", scores);
    std::vector<size_t> order;
    for (size_t id = 0; id < size(); ++id) {
      if (std::isnan(scores[id])) fail(ErrorCode::kCorrupt, "the score of token {} is a NaN", id);
      if (is_normal(id)) order.push_back(id);
    }
    std::ranges::stable_sort(order, std::greater<>(), [&](size_t id) { return scores[id]; });
    const auto is_piece = [&](std::string_view text) {
      const auto found = ids_.find(text);
      return found != ids_.end() && is_normal(found->second);
    };
    Json merges = Json::array();
    size_t bytes = 0;
    for (const size_t id : order) {
      const std::string_view text = texts_[id];
      limits::check(text.size(), kLongestPiece, "bytes in a SentencePiece token");
      for (size_t cut = 1; cut < text.size(); ++cut) {
        if (!is_piece(text.substr(0, cut)) || !is_piece(text.substr(cut))) continue;
        merges.push_back(Json::array({text.substr(0, cut), text.substr(cut)}));
        bytes += text.size();
      }
      limits::check(merges.size(), limits::kJsonValues / 3, "merges");
      limits::check(bytes, limits::kHeaderBytes, "bytes in its merges");
    }
    return merges;
  }

 private:
  // The file's lists are read as doubles.
  static constexpr double kUnknownType = kUnknown;
  static constexpr double kUserDefinedType = kUserDefined;
  static constexpr double kUnusedType = kUnused;

  void check_one_each(const char* key, const std::vector<double>& values) const {
    if (values.size() != size())
      fail(ErrorCode::kCorrupt, "{} has {} entries for {} tokens", key, values.size(), size());
  }
  bool is_normal(size_t id) const { return types_[id] == double{kNormal}; }
  bool is_added(size_t id) const {
    return !texts_[id].empty() && types_[id] >= kUnknownType && types_[id] <= kUserDefinedType;
  }

  std::vector<std::string_view> texts_;
  std::vector<double> types_;
  std::unordered_map<std::string_view, size_t> ids_;
};

const gguf::KnownSplit& split_of(const Metadata& metadata) {
  const std::string_view name = metadata.text("tokenizer.ggml.pre").value_or("default");
  const auto* found = std::ranges::find(gguf::kKnownSplits, name, &gguf::KnownSplit::name);
  if (found == gguf::kKnownSplits.end())
    fail(ErrorCode::kUnsupported, "Ingot lacks llama.cpp's pre-tokenizer '{:.80}'; {}", name,
         kAdvice);
  return *found;
}

Json sequence(const char* key, const Json& steps) { return {{"type", "Sequence"}, {key, steps}}; }

Json listed_merges(const Metadata& metadata) {
  Json merges = metadata.texts("tokenizer.ggml.merges");
  if (merges.empty()) fail(ErrorCode::kCorrupt, "tokenizer.ggml.merges is missing");
  return merges;
}

void add_byte_level_steps(const Metadata& metadata, const gguf::KnownSplit& split, Json& file) {
  const bool has_gpt2_pattern = split.pattern == runtime::kGpt2Pattern;
  const Json byte_level = {{"type", "ByteLevel"},
                           {"add_prefix_space", false},
                           {"trim_offsets", false},
                           {"use_regex", has_gpt2_pattern}};
  Json steps = Json::array();
  if (split.isolates_digits) steps.push_back({{"type", "Digits"}, {"individual_digits", true}});
  if (!has_gpt2_pattern) {
    steps.push_back({{"type", "Split"},
                     {"pattern", {{"Regex", split.pattern}}},
                     {"behavior", "Isolated"},
                     {"invert", false}});
  }
  steps.push_back(byte_level);
  file["pre_tokenizer"] = sequence("pretokenizers", steps);
  file["decoder"] = byte_level;
  // Qwen's own tokenizer normalizes, although llama.cpp's does not.
  if (split.pattern == gguf::kQwen2Pattern || split.pattern == gguf::kQwen35Pattern)
    file["normalizer"] = {{"type", "NFC"}};
  file["model"]["ignore_merges"] = split.ignores_merges;
  file["model"]["merges"] = listed_merges(metadata);
}

void add_sentencepiece_steps(const Metadata& metadata, const Tokens& tokens, Json& file) {
  const auto replace = [](std::string_view from, std::string_view to) -> Json {
    return {{"type", "Replace"}, {"pattern", {{"String", from}}}, {"content", to}};
  };
  Json normalizers = Json::array({replace(" ", runtime::kSpaceMarker)});
  Json decoders = Json::array(
      {replace(runtime::kSpaceMarker, " "), {{"type", "ByteFallback"}}, {{"type", "Fuse"}}});
  if (!is_gemma4(metadata) && metadata.integer("tokenizer.ggml.add_space_prefix") != 0) {
    normalizers.insert(normalizers.begin(),
                       Json{{"type", "Prepend"}, {"prepend", runtime::kSpaceMarker}});
    decoders.push_back({{"type", "Strip"}, {"content", " "}, {"start", 1}, {"stop", 0}});
  }
  file["normalizer"] = sequence("normalizers", normalizers);
  file["decoder"] = sequence("decoders", decoders);
  Json& model = file["model"];
  model.update({{"byte_fallback", true}, {"fuse_unk", true}});
  model["merges"] = is_gemma4(metadata)
                        ? listed_merges(metadata)
                        : tokens.merges_by(metadata.numbers("tokenizer.ggml.scores"));
  const std::optional<int32_t> unknown = token_for(metadata, "unknown", tokens.size());
  if (unknown && model["vocab"].contains(tokens.text(*unknown)))
    model["unk_token"] = tokens.text(*unknown);
}

// The step that puts bos and eos around a text, or null.
Json frame_of(const Metadata& metadata, const Tokens& tokens, bool adds_bos_by_default) {
  Json special = Json::object();
  Json single = Json::array();
  const auto add = [&](const char* role, bool by_default) {
    const std::optional<int32_t> id = token_for(metadata, role, tokens.size());
    const auto adds = metadata.integer(format("tokenizer.ggml.add_{}_token", role));
    if (!id || !(adds ? *adds != 0 : by_default)) return;
    const std::string_view text = tokens.text(*id);
    special[text] = {{"id", text}, {"ids", Json::array({*id})}, {"tokens", Json::array({text})}};
    single.push_back({{"SpecialToken", {{"id", text}, {"type_id", 0}}}});
  };
  add("bos", adds_bos_by_default);
  const size_t place = single.size();
  single.push_back({{"Sequence", {{"id", "A"}, {"type_id", 0}}}});
  add("eos", false);
  if (special.empty()) return {};
  Json pair = single;
  pair.insert(pair.end(), single.begin(), single.end());
  pair[single.size() + place]["Sequence"]["id"] = "B";
  return {{"type", "TemplateProcessing"},
          {"single", single},
          {"pair", pair},
          {"special_tokens", special}};
}

std::string tokenizer_json_of(const Metadata& metadata, const Tokens& tokens) {
  const bool is_phi3 =
      is_sentencepiece(metadata) && metadata.text("general.architecture") == "phi3";
  Json file = {{"version", "1.0"}, {"added_tokens", tokens.added_tokens(is_phi3)}};
  file["model"] = {{"type", "BPE"}};
  file["model"]["vocab"] = tokens.vocabulary();
  if (is_sentencepiece(metadata)) {
    add_sentencepiece_steps(metadata, tokens, file);
    file["post_processor"] = frame_of(metadata, tokens, true);
  } else {
    const gguf::KnownSplit& split = split_of(metadata);
    add_byte_level_steps(metadata, split, file);
    file["post_processor"] = frame_of(metadata, tokens, split.ignores_merges);
  }
  return file.dump();
}

}  // namespace

void read_gguf_chat(const Metadata& metadata, runtime::ModelInfo& info) {
  read_templates(metadata, info);
  with_subject("general.sampling",
               [&] { runtime::read_generation(sampling_of(metadata), info.generation); });
  const std::vector<std::string_view> tokens = metadata.texts(kTokensKey);
  info.generation.start_token = token_for(metadata, "bos", tokens.size());
  std::vector<int32_t>& stops = info.generation.stop_tokens;
  const auto add_stop = [&](std::optional<int32_t> id) {
    if (id && std::ranges::count(stops, *id) == 0) stops.push_back(*id);
  };
  add_stop(token_for(metadata, "eos", tokens.size()));
  for (const char* role : gguf::kStopKeys) add_stop(token_for(metadata, role, tokens.size()));
  const auto add_spelled = [&](std::string_view text) {
    if (const auto found = std::ranges::find(tokens, text); found != tokens.end())
      add_stop(static_cast<int32_t>(found - tokens.begin()));
  };
  std::ranges::for_each(gguf::kKnownStops, add_spelled);
  // Only newer versions of llama.cpp stop on these.
  for (const char* text : {"<|end_of_text|>", "<turn|>"}) add_spelled(text);
}

void read_gguf_tokenizer(const Metadata& metadata, runtime::ModelInfo& info) {
  const std::string_view kind = metadata.text("tokenizer.ggml.model").value_or("none");
  if (kind == "none" || kind == "no_vocab") return;
  if (!is_sentencepiece(metadata) && kind != "gpt2")
    fail(ErrorCode::kUnsupported, "Ingot lacks llama.cpp's tokenizer '{:.80}'; {}", kind, kAdvice);
  reading_json("its tokenizer", [&] {
    const Tokens tokens(metadata);
    info.tokenizer_json = tokenizer_json_of(metadata, tokens);
    const auto tokenizer = runtime::Tokenizer::from_json(info.tokenizer_json);
    info.tokenizer_tables = tokenizer.tables();
    for (const auto& [role, name] : {std::pair("bos", "bos_token"),
                                     {"eos", "eos_token"},
                                     {"unknown", "unk_token"},
                                     {"padding", "pad_token"},
                                     {"seperator", "sep_token"},  // As GGUF spells it.
                                     {"mask", "mask_token"}}) {
      // transformers would make a special token of an ordinary one that had a role.
      const std::optional<int32_t> id = token_for(metadata, role, tokens.size());
      if (id && tokenizer.is_added(*id)) info.special_tokens[name] = tokens.text(*id);
    }
  });
}

}  // namespace ingot::importing
