#include "runtime/text/tokenizer_version.h"

#include <string>
#include <utility>

#include "core/error.h"
#include "core/io/limits.h"

namespace ingot::runtime {
namespace {

[[noreturn]] void refuse(std::string_view what) {
  fail(ErrorCode::kUnsupported, "{:.200} is not supported", what);
}

const std::string& text_of(const Json& value) { return value.get_ref<const std::string&>(); }
Json::array_t& list_of(Json& value) { return value.get_ref<Json::array_t&>(); }

// Removes a member and returns it, or null if there is none.
Json take(Json& object, const char* key) {
  Json value = std::move(object[key]);
  object.erase(key);
  return value;
}

// Version 1.0 has only Oniguruma's syntax. In fancy_regex's, ^ and $ do not match at line breaks,
// \< and \> are the edges of a word, and -- and ~~ combine classes.
void check_reads_alike(std::string_view pattern) {
  bool in_class = false;
  for (size_t at = 0; at < pattern.size(); at += pattern[at] == '\\' ? 2 : 1) {
    const char first = pattern[at];
    const std::string_view two = pattern.substr(at, 2);
    if (two == "\\<" || two == "\\>" ||
        (in_class ? two == "--" || two == "~~" : first == '^' || first == '$')) {
      refuse(format("\"{}\" in a pattern of the syntax fancy_regex", two));
    }
    if (first == '[' || first == ']') in_class = first == '[';
  }
}

void rewrite_split(Json& step) {
  step.emplace("behavior", "Isolated");
  step.emplace("invert", false);
  Json& pattern = step.at("pattern");
  if (!pattern.contains("Regex")) return;
  const Json regex = take(pattern, "Regex");
  const std::string& syntax = text_of(regex.at("syntax"));
  if (syntax == "fancy_regex") {
    check_reads_alike(text_of(regex.at("pattern")));
  } else if (syntax != "oniguruma") {
    refuse("a pattern of the syntax " + syntax);
  }
  pattern["Regex"] = regex.at("pattern");
}

// Removes the last step if it is a Split that behaves so, and whose pattern is `text`.
bool take_split(Json::array_t& steps, const char* behavior, const char* kind, const Json& text) {
  if (steps.empty()) return false;
  Json& last = steps.back();
  if (last.at("type") != Json("Split") || last["behavior"] != Json(behavior) ||
      last["invert"] != false || !last["pattern"].contains(kind) || last["pattern"][kind] != text) {
    return false;
  }
  steps.pop_back();
  return true;
}

// Version 1.0 marks the spaces and cuts at the markers in one step.
void add_metaspace(const Json& piece_normalizer, bool is_bpe, Json::array_t& steps) {
  const std::string& match = text_of(piece_normalizer.at("whitespace_match"));
  const bool cuts_first = match == "any_unicode" && !is_bpe;
  if (match != "only_space" && !cuts_first) refuse("Metaspace with whitespace_match " + match);
  Json step;
  step["type"] = "Metaspace";
  step["replacement"] = piece_normalizer.at("replacement");
  step["prepend_scheme"] = piece_normalizer.at("prepend");
  step["split"] = take_split(steps, "MergedWithNext", "String", step["replacement"]);
  steps.insert(steps.begin(), std::move(step));
  if (cuts_first) (*steps.emplace(steps.begin()))["type"] = "WhitespaceSplit";
}

// In version 1.0 this step comes last, so its prefix space would go before each piece that another
// step has cut. Version 2.0 puts one before the whole text.
void add_byte_level(bool prefix_space, Json::array_t& steps) {
  Json step;
  step["type"] = "ByteLevel";
  step["add_prefix_space"] = prefix_space;
  step["trim_offsets"] = true;
  step["use_regex"] = take_split(steps, "Isolated", "Regex", kGpt2Pattern);
  if (prefix_space && !steps.empty()) refuse("PrefixSpace before " + text_of(steps[0].at("type")));
  steps.push_back(std::move(step));
}

// The piece normalizer and the model's byte_level flag become steps of the pre-tokenizer.
void rewrite_pre_tokenizer(Json& stage, const Json& piece_normalizer, bool is_bpe,
                           bool byte_level) {
  Json::array_t steps;
  if (stage.contains("pretokenizers")) {
    steps = std::move(list_of(stage["pretokenizers"]));
  } else if (!stage.is_null()) {
    steps.push_back(std::move(stage));
  }
  for (Json& step : steps) {
    const std::string& type = text_of(step.at("type"));
    if (type == "ByteLevel" || type == "Metaspace" || type == "Sequence")
      refuse(type + " as a step in version 2.0");
    if (type == "Split") rewrite_split(step);
  }
  const std::string first = piece_normalizer.is_null() ? "" : text_of(piece_normalizer.at("type"));
  if (first == "Metaspace") {
    add_metaspace(piece_normalizer, is_bpe, steps);
  } else if (!piece_normalizer.is_null() && !(first == "PrefixSpace" && byte_level)) {
    refuse("the piece_normalizer " + first);
  }
  if (byte_level) add_byte_level(first == "PrefixSpace", steps);
  stage = steps.size() == 1 ? std::move(steps[0]) : Json();
  if (steps.size() <= 1) return;
  stage["type"] = "Sequence";
  stage["pretokenizers"] = std::move(steps);
}

// Version 1.0 refers to each run of ids by a name, and lists its ids and tokens in a table.
void rewrite_template(Json& step, const Json& added_tokens) {
  const auto spelling = [&](const Json& id) -> Json {
    for (const Json& token : added_tokens) {
      if (token.at("id") == id) return token.at("content");
    }
    return id.dump();  // Only the id is used in encoding.
  };
  Json table = Json::object();
  for (const char* key : {"single", "pair"}) {
    Json::array_t pieces;
    for (Json& piece : list_of(step.at(key))) {
      const auto append = [&](const char* kind, const Json& name) {
        Json& entry = pieces.emplace_back()[kind];
        entry["id"] = name;
        entry["type_id"] = piece.contains("type_id") ? piece["type_id"] : Json(0);
      };
      if (piece.contains("seq")) {
        append("Sequence", piece["seq"]);
        continue;
      }
      for (const Json& id : list_of(piece.at("ids"))) {
        limits::check(pieces.size(), 2 * limits::kFrameTokens, "tokens around a text");
        const Json name = spelling(id);
        append("SpecialToken", name);
        Json& entry = table[text_of(name)];
        entry["id"] = entry["tokens"][0] = name;
        entry["ids"][0] = id;
      }
    }
    step[key] = std::move(pieces);
  }
  step["special_tokens"] = std::move(table);
}

// Version 1.0 requires these settings of a ByteLevel decoder, though they change nothing there.
void complete_decoder(Json& step) {
  if (step.is_null()) return;
  if (step.at("type") == Json("ByteLevel")) {
    for (const char* key : {"add_prefix_space", "trim_offsets"}) step.emplace(key, true);
  }
  if (!step.contains("decoders")) return;
  for (Json& child : list_of(step["decoders"])) complete_decoder(child);
}

}  // namespace

bool rewrite_as_version_1(Json& file) {
  if (!file.contains("version") || file["version"] == Json("1.0")) return false;
  if (file["version"] != Json("2.0")) {
    fail(ErrorCode::kUnsupported,
         "version {:.80} is not supported; Ingot reads \"1.0\" and \"2.0\"",
         file["version"].dump());
  }
  file["version"] = "1.0";
  // Neither the roles nor a token's `control` flag changes an id or a text.
  file.erase("role_to_token");
  reading_json("added_tokens", [&] {
    if (file["added_tokens"].is_null()) file["added_tokens"] = Json::array();
    for (Json& token : list_of(file["added_tokens"])) token.erase("control");
  });
  bool is_bpe = false;
  const bool byte_level = reading_json("model", [&] {
    Json& model = file.at("model");
    is_bpe = text_of(model.at("type")) == "BPE";
    return is_bpe && take(model, "byte_level").get<bool>();
  });
  reading_json("pre_tokenizer", [&] {
    const Json piece_normalizer = take(file, "piece_normalizer");
    rewrite_pre_tokenizer(file["pre_tokenizer"], piece_normalizer, is_bpe, byte_level);
  });
  reading_json("post_processor", [&] {
    Json& step = file["post_processor"];
    if (step.is_null()) return;
    if (step.at("type") != Json("TemplateProcessing")) refuse(text_of(step["type"]));
    rewrite_template(step, file["added_tokens"]);
  });
  reading_json("decoder", [&] { complete_decoder(file["decoder"]); });
  return true;
}

}  // namespace ingot::runtime
