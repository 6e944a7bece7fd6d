#include "runtime/model/tokenizer_files.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <string>
#include <utility>
#include <vector>

#include "core/io/file.h"
#include "core/io/json_file.h"
#include "core/io/limits.h"
#include "core/io/other_formats.h"
#include "runtime/model/chat_template.h"
#include "runtime/model/encoder_tokenizer.h"
#include "runtime/text/tokenizer_version.h"
#include "runtime/text/vocabulary.h"

namespace ingot::runtime {
namespace {

namespace fs = std::filesystem;

// In the order in which transformers adds those that the tokenizer lacks.
constexpr auto kRoles = std::to_array<std::string_view>(
    {"bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"});

// What a class of transformers takes for a role that the files leave out.
struct ClassDefault {
  const char* tokenizer_class;
  const char* role;
  const char* token;
};
constexpr const char* kEndOfText = "<|endoftext|>";
constexpr auto kClassDefaults = std::to_array<ClassDefault>({
    {"GPT2", "bos_token", kEndOfText},
    {"GPT2", "eos_token", kEndOfText},
    {"GPT2", "unk_token", kEndOfText},
    {"Llama", "bos_token", "<s>"},
    {"Llama", "eos_token", "</s>"},
    {"Llama", "unk_token", "<unk>"},
    {"Qwen2", "eos_token", kEndOfText},
    {"Qwen2", "unk_token", kEndOfText},
    {"Qwen2", "pad_token", kEndOfText},
});

const Json::object_t& fields_of(const Json& value) {
  return value.get_ref<const Json::object_t&>();
}

// A token is a string, or an object with its "content" and flags.
const std::string& content_of(const Json& token) {
  return (token.is_object() ? token.at("content") : token).get_ref<const std::string&>();
}

// The tokens that the settings call special.
struct SpecialTokens {
  void read(const Json& file) {
    for (const auto& [key, value] : fields_of(file)) {
      reading_json(key, [&] {
        if (key == "additional_special_tokens" || key == "extra_special_tokens") {
          for (auto entry = value.begin(); entry != value.end(); ++entry) {
            content_of(*entry);
            (value.is_object() ? by_role[entry.key()] : others.emplace_back()) = *entry;
          }
        } else if (is_usual_role(key) ||
                   (key.ends_with("_token") && (value.is_string() || value.contains("content")))) {
          if (!value.is_null()) content_of(value);
          by_role[key] = value;
        }
      });
    }
  }

  // As transformers adds them.
  Json::array_t in_order() {
    Json::array_t tokens;
    const auto append = [&](const Json& token) {
      if (!token.is_null()) tokens.push_back(token);
    };
    for (const std::string_view role : kRoles) append(by_role[std::string(role)]);
    for (const auto& [role, token] : by_role) {
      if (!is_usual_role(role)) append(token);
    }
    for (const Json& token : others) append(token);
    return tokens;
  }

  Json::object_t by_role;  // Null where a file says that there is none.
  Json::array_t others;
};

// What is stored and exported is always of version 1.0.
void keep_as_version_1(std::string& tokenizer_json) {
  // The search spares other files a second parse.
  if (tokenizer_json.find(R"("2.0")") == std::string::npos) return;
  Json file = parse_json_object(tokenizer_json);
  if (rewrite_as_version_1(file)) tokenizer_json = file.dump();
}

// The "added_tokens" of a tokenizer.json, as `tokenizers` adds to them.
class AddedTokenList {
 public:
  explicit AddedTokenList(ModelInfo& info) {
    keep_as_version_1(info.tokenizer_json);
    const TokenizerSpec spec = parse_tokenizer_json(info.tokenizer_json);
    vocabulary_ = Vocabulary::build(spec, info.tokenizer_json);
    info.tokenizer_tables = vocabulary_->array();
    next_id_ = vocabulary_->token_count();
    for (const AddedToken& token : spec.added_tokens) add(token);
    has_changed_ = false;
  }

  // One that is there already keeps its id, and takes these flags.
  void add(const AddedToken& token) {
    if (token.content.empty()) return;
    Json entry;
    entry["content"] = token.content;
    entry["special"] = token.special;
    entry["normalized"] = token.normalized;
    entry["single_word"] = token.single_word;
    entry["lstrip"] = token.lstrip;
    entry["rstrip"] = token.rstrip;
    Json& id = ids_[token.content];
    if (id.is_null()) {
      const std::optional<int32_t> known = vocabulary_->find(token.content);
      id = known ? *known : next_id_++;
    }
    entry["id"] = id;
    Json& stored = entries_[sortable(id.get<int64_t>())];
    has_changed_ |= stored != entry;
    stored = std::move(entry);
  }

  bool contains(const std::string& content) const { return ids_.contains(content); }
  // Without the vocabulary and the merges.
  Json tokenizer_file() const { return parse_json_object(vocabulary_->settings_json()); }

  void store(ModelInfo& info) const {
    if (!has_changed_) return;
    Json file = parse_json_object(info.tokenizer_json);
    Json& list = file["added_tokens"] = Json::array();
    for (const auto& [key, entry] : entries_) list.push_back(entry);
    info.tokenizer_json = file.dump();
    info.tokenizer_tables = {};
  }

  // A key under which ids sort as numbers.
  static std::string sortable(int64_t id) { return format("{:020}", id); }

 private:
  std::optional<Vocabulary> vocabulary_;
  Json::object_t ids_;      // By content.
  Json::object_t entries_;  // By sortable() id.
  int32_t next_id_ = 0;
  bool has_changed_ = false;
};

// The tokens that the settings list with ids, by sortable() id. Their ids give only their order.
Json::object_t listed_tokens(const TokenizerSettings& settings, const AddedTokenList& known) {
  Json::object_t listed;
  if (const char* key = "added_tokens_decoder"; settings.config.contains(key)) {
    for (const auto& [text, token] : fields_of(settings.config[key])) {
      int32_t id = -1;
      std::from_chars(text.data(), text.data() + text.size(), id);
      if (id < 0) fail(ErrorCode::kCorrupt, "{}: '{:.40}' is not a token id", key, text);
      listed[AddedTokenList::sortable(id)] = token;
    }
    return listed;
  }
  for (const auto& [content, id] : fields_of(settings.added_tokens)) {
    if (!known.contains(content)) listed[AddedTokenList::sortable(integer_of(id))] = content;
  }
  // Where both files give an id to a token, tokenizer.json wins.
  Json file = known.tokenizer_file();
  for (const Json& token : file["added_tokens"]) {
    if (token.contains("id")) listed.erase(AddedTokenList::sortable(integer_of(token["id"])));
  }
  return listed;
}

// The listed tokens come first. A special token is added only if that leaves it missing.
void add_tokens(const Json::object_t& listed, Json::array_t special, AddedTokenList& list) {
  const auto add = [&](const Json& token, bool is_special) {
    limits::check(content_of(token).size(), limits::kNameBytes, "bytes in a token");
    const auto flag = [&](const char* key, bool otherwise = false) {
      return token.contains(key) ? token[key].get<bool>() : otherwise;
    };
    is_special |= flag("special");
    list.add({content_of(token), 0, is_special, flag("normalized", !is_special),
              flag("single_word"), flag("lstrip"), flag("rstrip")});
  };
  Json::object_t is_new_and_special;
  for (const Json& token : special) {
    if (!list.contains(content_of(token))) is_new_and_special[content_of(token)];
  }
  for (const auto& [id, token] : listed) add(token, is_new_and_special.contains(content_of(token)));
  // A token that has two roles takes the flags of the later one.
  for (Json& token : special) {
    if (list.contains(content_of(token))) token = "";
  }
  for (const Json& token : special) add(token, true);
}

std::string tokenizer_class_of(const Json& config, const ModelSpec& spec) {
  if (const char* key = "tokenizer_class"; config.contains(key) && config[key].is_string())
    return config[key];
  return spec.family == "gpt2" ? "GPT2" : spec.family.starts_with("qwen") ? "Qwen2" : "";
}

Json read_if_present(const fs::path& path) {
  if (!is_present(path)) return Json::object();
  return read_json_file(path, [](Json json) { return json; });
}

}  // namespace

bool is_usual_role(std::string_view role) { return std::ranges::count(kRoles, role) > 0; }

void apply_tokenizer_settings(const TokenizerSettings& settings, ModelInfo& info,
                              const fs::path& tokenizer_json) {
  const auto beside = [&](const char* name) {
    return fs::path(tokenizer_json).replace_filename(name).string();
  };
  AddedTokenList list = with_subject(tokenizer_json.string(), [&] { return AddedTokenList(info); });
  SpecialTokens special;
  reading_json(beside("tokenizer_config.json"), [&] { special.read(settings.config); });
  // Whoever wrote an added_tokens_decoder wrote the two older files only for older readers.
  if (!settings.config.contains("added_tokens_decoder"))
    reading_json(beside("special_tokens_map.json"),
                 [&] { special.read(settings.special_tokens_map); });

  reading_json("the tokens added to " + tokenizer_json.string(), [&] {
    const std::string tokenizer_class = tokenizer_class_of(settings.config, info.spec);
    for (const auto& [name, role, token] : kClassDefaults) {
      // transformers would also add one that is missing, as a token that no model has a row for.
      if (tokenizer_class.starts_with(name) && list.contains(token))
        special.by_role.emplace(role, token);
    }
    if (Json file = list.tokenizer_file(); file["padding"].contains("pad_token"))
      special.by_role.emplace("pad_token", file["padding"]["pad_token"]);
    limits::check(special.by_role.size(), limits::kNamedTokens, "named tokens");
    info.special_tokens.clear();
    for (const auto& [role, token] : special.by_role) {
      limits::check(role.size(), limits::kNameBytes, "bytes in a token's role");
      if (!token.is_null()) info.special_tokens[role] = content_of(token);
    }
    add_tokens(listed_tokens(settings, list), special.in_order(), list);
    list.store(info);
  });
}

fs::path tokenizer_in(const fs::path& folder) {
  const fs::path path = folder / "tokenizer.json";
  return is_present(path) ? path : fs::path();
}

void read_tokenizer_files(const fs::path& folder, const fs::path& tokenizer_json, ModelInfo& info) {
  const TokenizerSettings settings = {read_if_present(folder / "tokenizer_config.json"),
                                      read_if_present(folder / "special_tokens_map.json"),
                                      read_if_present(folder / "added_tokens.json")};
  read_chat_templates(folder, settings.config, info);
  if (!tokenizer_json.empty()) {
    info.tokenizer_json = read_settings_file(tokenizer_json);
    if (info.tokenizer_json.empty())
      fail(ErrorCode::kCorrupt, "{} is empty", tokenizer_json.string());
    with_subject(tokenizer_json.string(), [&] { refuse_other_formats(info.tokenizer_json); });
  } else if (!info.tokenizer_json.empty() && settings.config.empty()) {
    return;
  }
  settle_encoder_tokenizer(folder, settings, info.spec.family, info.tokenizer_json);
  if (info.tokenizer_json.empty()) return;
  apply_tokenizer_settings(settings, info,
                           tokenizer_json.empty() ? folder / "tokenizer.json" : tokenizer_json);
}

void derive_special_tokens(const Tokenizer& tokenizer, ModelInfo& info) {
  if (!info.special_tokens.empty()) return;
  const auto spelling = [&](int32_t token) {
    return tokenizer.is_special(token) ? tokenizer.decode({&token, 1}) : "";
  };
  // The token that the tokenizer itself puts before a text comes before the configured one.
  const std::vector<int32_t> framed = tokenizer.encode("a");
  const bool has_prefix = framed.size() > 1 && tokenizer.is_special(framed.front());
  const std::string start =
      spelling(has_prefix ? framed.front() : info.generation.start_token.value_or(-1));
  if (!start.empty()) info.special_tokens["bos_token"] = start;

  // It is the first, unless the template spells out another more often: Llama 3 lists the end of
  // a turn last of three. A template that reads eos_token has no need to spell that one.
  const std::string& source = info.chat_template;
  const bool reads_eos = source.find("eos_token") != std::string::npos;
  int64_t most_uses = -1;
  for (const int32_t token : info.generation.stop_tokens) {
    const std::string stop = spelling(token);
    if (stop.empty()) continue;
    int64_t uses = 0;
    for (size_t at = 0; !reads_eos && (at = source.find(stop, at)) != std::string::npos; ++at)
      ++uses;
    if (uses > most_uses) info.special_tokens["eos_token"] = stop;
    most_uses = std::max(most_uses, uses);
  }
}

}  // namespace ingot::runtime
