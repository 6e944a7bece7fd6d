#include "runtime/model/encoder_tokenizer.h"

#include <algorithm>
#include <array>
#include <ranges>
#include <utility>

#include "core/io/file.h"
#include "core/io/json_file.h"
#include "core/io/limits.h"
#include "core/io/text_file.h"
#include "core/names.h"
#include "runtime/model/config.h"
#include "runtime/model/family.h"
#include "runtime/text/tokenizer_version.h"
#include "runtime/text/unicode.h"
#include "runtime/text/utf8.h"

namespace ingot::runtime {
namespace {

namespace fs = std::filesystem;

#define INGOT_MODEL_TYPE(variable, model_type) model_type,
constexpr auto kFamilies =
    std::to_array<std::string_view>({INGOT_ENCODER_FAMILIES(INGOT_MODEL_TYPE)});

struct Role {
  const char* name;
  const char* in_bert;
  const char* in_mpnet;
};
constexpr auto kEncoderRoles = std::to_array<Role>({{"unk_token", "[UNK]", "[UNK]"},
                                                    {"cls_token", "[CLS]", "<s>"},
                                                    {"sep_token", "[SEP]", "</s>"},
                                                    {"pad_token", "[PAD]", "<pad>"},
                                                    {"mask_token", "[MASK]", "<mask>"}});

// "bert" for BertTokenizerFast. Where neither file states one, it follows the family's `name`.
std::string class_of(const fs::path& folder, const Config& config, std::string name) {
  constexpr const char* kKey = "tokenizer_class";
  if (const fs::path path = folder / "config.json"; is_present(path))
    name = read_json_file(path, [&](const Json& json) { return Config(json).value(kKey, name); });
  name = lower_case(with_subject((folder / "tokenizer_config.json").string(),
                                 [&] { return config.value(kKey, name); }));
  std::erase(name, '-');
  return name.substr(0, name.find("tokenizer"));
}

// A token on each line, numbered from 0.
Json read_vocabulary(const fs::path& path) {
  const std::string text = read_settings_file(path);
  check_utf8(text);
  Json vocabulary = Json::object();
  for (int64_t id = 0; const auto& range : std::views::split(text, '\n')) {
    const std::string_view line(range.begin(), range.end());
    const std::string token(line.substr(0, skip_backward(line, line.size(), is_space)));
    limits::check(id, limits::kTokenIds, "tokens");
    // What follows the last line's end is no line.
    if (range.begin() != text.end()) vocabulary[token] = id++;
  }
  return vocabulary;
}

Json word_piece_tokenizer(const fs::path& path, const TokenizerSettings& settings, bool is_mpnet) {
  Json file = parse_json_object(R"({"version": "1.0", "added_tokens": [],
      "normalizer": {"type": "BertNormalizer", "clean_text": true, "handle_chinese_chars": true,
                     "strip_accents": null, "lowercase": true},
      "pre_tokenizer": {"type": "BertPreTokenizer"},
      "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": true},
      "model": {"type": "WordPiece", "continuing_subword_prefix": "##",
                "max_input_chars_per_word": 100}})");
  const Json& vocabulary = file["model"]["vocab"] = read_vocabulary(path);
  Json marks;  // Each role's token and id.
  for (const auto& [role, in_bert, in_mpnet] : kEncoderRoles) {
    const Json stated =
        Config(settings.special_tokens_map)
            .value(role, Config(settings.config).value(role, Json(is_mpnet ? in_mpnet : in_bert)));
    const auto token = (stated.is_object() ? stated.at("content") : stated).get<std::string>();
    if (!vocabulary.contains(token))
      fail(ErrorCode::kCorrupt, "it lacks the {} {:.80}", role, token);
    marks[role] = Json::array({token, vocabulary[token]});
    file["added_tokens"].push_back({{"id", vocabulary[token]},
                                    {"content", token},
                                    {"special", true},
                                    {"normalized", false},
                                    {"single_word", false},
                                    {"lstrip", false},
                                    {"rstrip", false}});
  }
  file["model"]["unk_token"] = marks["unk_token"][0];
  file["post_processor"] = {{"type", is_mpnet ? "RobertaProcessing" : "BertProcessing"},
                            {"cls", marks["cls_token"]},
                            {"sep", marks["sep_token"]}};
  return file;
}

// Returns whether that changed the step.
bool overrule(const Config& config, const char* key, Json& step, const char* field) {
  if (!config.has(key) || !step.contains(field)) return false;
  const Json stated = config.value(key, false);
  return std::exchange(step[field], stated) != stated;
}

// XLM-R's class does, also where the file has Metaspace alone. Returns whether that changed it.
bool cut_at_spaces_first(Json& stage) {
  if (!stage.contains("replacement")) return false;
  stage = {{"type", "Sequence"},
           {"pretokenizers", Json::array({Json::object({{"type", "WhitespaceSplit"}}), stage})}};
  return true;
}

}  // namespace

void settle_encoder_tokenizer(const fs::path& folder, const TokenizerSettings& settings,
                              const std::string& family, std::string& tokenizer_json) {
  if (std::ranges::count(kFamilies, family) == 0) return;
  const Config config(settings.config);
  const fs::path config_path = folder / "tokenizer_config.json";
  const std::string kind = class_of(folder, config, family);
  const bool is_word_piece =
      kind == "bert" || kind == "distilbert" || kind == "electra" || kind == "mpnet";
  const bool is_new = tokenizer_json.empty();
  const fs::path source = folder / (is_new ? "vocab.txt" : "tokenizer.json");
  if (is_new ? !is_word_piece || !is_present(source)
             : !is_word_piece && kind != "roberta" && kind != "xlmroberta")
    return;
  Json file = reading_json(source.string(), [&] {
    Json read = is_new ? word_piece_tokenizer(source, settings, kind == "mpnet")
                       : parse_json_object(tokenizer_json);
    rewrite_as_version_1(read);
    return read;
  });
  reading_json(config_path.string(), [&] {
    bool has_changed = is_new;
    has_changed |= overrule(config, "do_lower_case", file["normalizer"], "lowercase");
    has_changed |= overrule(config, "strip_accents", file["normalizer"], "strip_accents");
    has_changed |=
        overrule(config, "tokenize_chinese_chars", file["normalizer"], "handle_chinese_chars");
    if (kind == "roberta")
      has_changed |=
          overrule(config, "add_prefix_space", file["pre_tokenizer"], "add_prefix_space");
    if (kind == "xlmroberta") has_changed |= cut_at_spaces_first(file["pre_tokenizer"]);
    if (has_changed) tokenizer_json = file.dump();
  });
}

}  // namespace ingot::runtime
